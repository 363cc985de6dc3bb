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
	// warmUp is the wait before a measurement, during which initial bursts end and buffer sizes
	// settle.
	warmUp = 1500 * time.Millisecond
	// measureTime is the length of a steady-state measurement.
	measureTime = 4 * time.Second
)

// A testbed is a contender's running process, together with the upstream that it forwards to and the
// traffic that is sent through it.
type testbed struct {
	*process.Process
	address  string
	upstream *probe.Server

	done    context.Context //nolint:containedctx // The testbed's traffic runs until this context is done.
	stop    context.CancelFunc
	traffic sync.WaitGroup
}

// newTestbed starts an upstream and picks a listening address. The caller starts the process.
func newTestbed(h probe.Handlers) (tb *testbed, err error) {
	tb = new(testbed)
	if tb.address, err = freeAddress(); err != nil {
		return nil, err
	}
	tb.done, tb.stop = context.WithCancel(context.Background())
	tb.upstream, err = probe.Serve("127.0.0.1:0", h)
	return tb, err
}

// setUp starts an upstream and the contender, and waits until the contender accepts connections.
func (c contender) setUp(w workload, h probe.Handlers) (*testbed, error) {
	tb, err := newTestbed(h)
	if err != nil {
		return nil, err
	}
	w.listen, w.upstream = tb.address, tb.upstream.Addr
	tb.Process, err = c.launch(c, w)
	if err == nil {
		err = tb.Await(func() bool { return accepts(tb.address) })
	}
	if err != nil {
		tb.close()
		return nil, err
	}
	return tb, nil
}

func (tb *testbed) close() {
	tb.stop()
	if tb.Process != nil {
		tb.Kill()
	}
	tb.upstream.Close()
	tb.traffic.Wait()
}

func (tb *testbed) closeOnStop(c io.Closer) { context.AfterFunc(tb.done, func() { _ = c.Close() }) }

// A measurement holds the CPU time that the proxy used and the bytes that it delivered during a
// period.
type measurement struct {
	from, to time.Time
	cpu      time.Duration
	bytes    int64
}

func (m measurement) seconds() float64 { return m.to.Sub(m.from).Seconds() }

// cpuPerGB returns the proxy's CPU seconds for each gigabyte that it delivered.
func (m measurement) cpuPerGB() float64 { return m.cpu.Seconds() / (float64(m.bytes) / 1e9) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// cpuPercent waits for measureTime, and returns the percentage of one core that p used meanwhile.
func cpuPercent(p *process.Process) float64 {
	before := p.CPU()
	time.Sleep(measureTime)
	return 100 * (p.CPU() - before).Seconds() / measureTime.Seconds()
}

// measure waits for warmUp, and then measures the meter's bytes and the proxy's CPU time for
// measureTime.
func (tb *testbed) measure(m *probe.Meter) measurement {
	time.Sleep(warmUp)
	from, cpu, bytes := time.Now(), tb.CPU(), m.Total()
	time.Sleep(measureTime)
	return measurement{from: from, to: time.Now(), cpu: tb.CPU() - cpu, bytes: m.Total() - bytes}
}

var (
	usedAddressesMu sync.Mutex
	usedAddresses   = make(map[string]bool)
)

// freeAddress returns a loopback address whose port was free a moment ago. It never returns the same
// address twice.
func freeAddress() (string, error) {
	usedAddressesMu.Lock()
	defer usedAddressesMu.Unlock()
	for {
		// Outgoing sockets bind to 127.0.0.1, so they cannot take a port on this address in the
		// meantime.
		s, err := probe.Serve("127.0.0.9:0", probe.Handlers{})
		if err != nil {
			return "", err
		}
		s.Close()
		if !usedAddresses[s.Addr] {
			usedAddresses[s.Addr] = true
			return s.Addr, nil
		}
	}
}

func accepts(address string) bool {
	c, err := net.DialTimeout("tcp", address, time.Second)
	return err == nil && c.Close() == nil
}
