package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// askNextAfter is how long a server may take to answer before the next is asked too.
	askNextAfter = 100 * time.Millisecond

	// sentinelInterval is under leaseTime. So when a master is replaced while it still
	// runs, all instances have moved before either server gives their shares away.
	sentinelInterval = time.Second
	// clusterInterval can be longer, because a replaced master redirects its clients.
	clusterInterval = 3 * time.Second
)

// A locator finds the servers that hold the keys. It remembers the peers that it has
// been told of, so it outlives the servers that the URL names. It is safe for
// concurrent use.
type locator struct {
	url redisURL

	mu     sync.Mutex
	latest topology // zero until a server has answered
}

func (l *locator) known() topology {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}

// locate returns the present topology. While no Sentinel answers, that is the last one.
func (l *locator) locate(ctx context.Context) (topology, error) {
	url, last := l.url, l.known()
	url.masterName = cmp.Or(url.masterName, last.masterName) // the Sentinels may since watch more
	addresses := slices.Clone(url.addresses)
	for _, peer := range append([]string{last.seed}, last.peers...) {
		if peer != "" && !slices.Contains(addresses, peer) {
			addresses = append(addresses, peer)
		}
	}
	t, err := askFirst(ctx, url, addresses)
	if err != nil && last.mode == sentinelMode {
		return last, nil
	} else if err != nil {
		return topology{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = t
	return t, nil
}

// askFirst returns the first answer of any server, or else the first server's error. It
// asks one after another, and goes on when one fails or is slow.
func askFirst(ctx context.Context, url redisURL, addresses []string) (topology, error) {
	var asking sync.WaitGroup
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()

	answers, errs := make(chan topology, len(addresses)), make([]error, len(addresses))
	for i, address := range addresses {
		failed := make(chan struct{})
		asking.Go(func() {
			if t, err := url.askTopology(ctx, address); err == nil {
				answers <- t
				cancel()
			} else {
				errs[i] = cmp.Or(ctx.Err(), err)
				close(failed)
			}
		})
		select {
		case <-failed:
		case <-time.After(askNextAfter):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			break
		}
	}
	asking.Wait()
	if len(answers) == 0 {
		return topology{}, errs[0]
	}
	return <-answers, nil
}

// watch keeps the topology of a Redis Cluster or of Sentinels up to date, until ctx ends.
func (l *locator) watch(ctx context.Context) {
	for {
		interval := sentinelInterval
		if l.known().mode == clusterMode {
			interval = clusterInterval
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		if mode := l.known().mode; mode == clusterMode || mode == sentinelMode {
			_, _ = l.locate(ctx) // a failure that matters shows in the next exchange
		}
	}
}
