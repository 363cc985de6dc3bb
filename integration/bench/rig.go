package main

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

const (
	// warmUp lets opening bursts pass, and buffers find their size.
	warmUp = 1500 * time.Millisecond
	span   = 4 * time.Second // of a steady measurement
)

// A rig is a contender that is running in front of an upstream.
type rig struct {
	*process.Process
	address  string
	upstream *probe.Server

	done    context.Context //nolint:containedctx // the life of the rig's traffic
	stop    context.CancelFunc
	traffic sync.WaitGroup
}

// newRig returns a rig that has its upstream and its address, and no process yet.
func newRig(h probe.Handlers) (r *rig, err error) {
	r = new(rig)
	if r.address, err = freeAddress(); err != nil {
		return nil, err
	}
	r.done, r.stop = context.WithCancel(context.Background())
	r.upstream, err = probe.Serve("127.0.0.1:0", h)
	return r, err
}

func (c contender) setUp(w work, h probe.Handlers) (*rig, error) {
	r, err := newRig(h)
	if err != nil {
		return nil, err
	}
	w.listen, w.upstream = r.address, r.upstream.Addr
	r.Process, err = c.launch(c, w)
	if err == nil {
		err = r.Await(func() bool { return accepts(r.address) })
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *rig) close() {
	r.stop()
	if r.Process != nil {
		r.Kill()
	}
	r.upstream.Close()
	r.traffic.Wait()
}

func (r *rig) closeLater(c io.Closer) { context.AfterFunc(r.done, func() { _ = c.Close() }) }

// A reading is a steady measurement.
type reading struct {
	from, to time.Time
	cpu      time.Duration
	bytes    int64
}

// read waits out the warm-up, and then watches a meter and the proxy's CPU.
func (r *rig) read(m *probe.Meter) reading {
	time.Sleep(warmUp)
	from, cpu, bytes := time.Now(), r.CPU(), m.Total()
	time.Sleep(span)
	return reading{from: from, to: time.Now(), cpu: r.CPU() - cpu, bytes: m.Total() - bytes}
}

var (
	handingOut sync.Mutex
	handedOut  = make(map[string]bool)
)

// freeAddress returns a port that was just free, and never the same one twice.
func freeAddress() (string, error) {
	handingOut.Lock()
	defer handingOut.Unlock()
	for {
		// Outgoing sockets take their ports on 127.0.0.1, and so leave this one be.
		s, err := probe.Serve("127.0.0.9:0", probe.Handlers{})
		if err != nil {
			return "", err
		}
		s.Close()
		if !handedOut[s.Addr] {
			handedOut[s.Addr] = true
			return s.Addr, nil
		}
	}
}

func accepts(address string) bool {
	c, err := net.DialTimeout("tcp", address, time.Second)
	return err == nil && c.Close() == nil
}
