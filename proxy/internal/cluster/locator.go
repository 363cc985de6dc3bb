package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// hedgeDelay is how long a server may take to answer before the next server is queried too.
	hedgeDelay = 100 * time.Millisecond

	// sentinelInterval is how often the Sentinels are polled. It is shorter than leaseTime,
	// so that when a running master is replaced, all instances have moved to the new master
	// before either server grants their shares to others.
	sentinelInterval = time.Second
	// clusterInterval is how often a Redis Cluster is polled. It can be longer, because a
	// replaced master redirects its clients.
	clusterInterval = 3 * time.Second
)

// A locator finds the servers that hold the keys. It remembers the peers that the servers
// report, so it keeps working after the servers in the URL are gone. It is safe for
// concurrent use.
type locator struct {
	url    redisURL
	latest atomic.Pointer[topology] // This is nil until a server has answered.
}

// known returns the latest topology without querying a server. It is empty before the first answer.
func (l *locator) known() topology { return *cmp.Or(l.latest.Load(), &topology{}) }

// locate queries the servers for the current topology. If all Sentinels are down, it
// returns the last known topology, because the master may still be running.
func (l *locator) locate(ctx context.Context) (topology, error) {
	url, last := l.url, l.known()
	url.masterName = cmp.Or(url.masterName, last.masterName) // The Sentinels may watch more masters by now.
	addresses := slices.Clone(url.addresses)
	for _, peer := range append([]string{last.seed}, last.peers...) {
		if peer != "" && !slices.Contains(addresses, peer) {
			addresses = append(addresses, peer)
		}
	}
	t, err := queryFirst(ctx, url, addresses)
	if err != nil && last.mode == sentinelMode {
		return last, nil
	} else if err != nil {
		return topology{}, err
	}
	l.latest.Store(&t)
	return t, nil
}

// queryFirst sends hedged requests: it queries the servers in order, and starts the next
// query when the previous one fails or takes hedgeDelay. It returns the first answer, or
// the first server's error if no server answers.
func queryFirst(ctx context.Context, url redisURL, addresses []string) (topology, error) {
	var queries sync.WaitGroup
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()

	answers, errs := make(chan topology, len(addresses)), make([]error, len(addresses))
	for i, address := range addresses {
		wait, endWait := context.WithTimeout(ctx, hedgeDelay)
		queries.Go(func() {
			defer endWait()
			if t, err := url.queryTopology(ctx, address); err == nil {
				answers <- t
				cancel()
			} else {
				errs[i] = cmp.Or(ctx.Err(), err)
			}
		})
		<-wait.Done()
		if ctx.Err() != nil {
			break
		}
	}
	queries.Wait()
	if len(answers) == 0 {
		return topology{}, errs[0]
	}
	return <-answers, nil
}

// watch polls a Redis Cluster or the Sentinels for changes of the topology, until ctx ends.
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
			_, _ = l.locate(ctx) // If the failure matters, the next exchange reports it.
		}
	}
}
