package main

import (
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// cost measures downloads: the CPU seconds per gigabyte, and the throughput in Gbit/s.
func cost(w workload, connections int) measureFunc {
	return func(c contender) ([]float64, error) {
		m := download
		if connections > 1000 {
			m = smallBufferDownload
		}
		_, got, err := c.transfer(w, m, connections)
		return []float64{got.cpuPerGB(), 8 * float64(got.bytes) / 1e9 / got.seconds()}, err
	}
}

// lightWorkload is for trials whose traffic stays far below the limit.
var lightWorkload = workload{rate: 500 * shaper.Mbit}

// roundTrip measures the median round trip of a small message, in milliseconds.
func roundTrip(c contender) ([]float64, error) {
	median, err := c.medianRoundTrip(lightWorkload)
	return []float64{median}, err
}

// medianRoundTrip returns the median time to echo 64 bytes, in milliseconds.
func (c contender) medianRoundTrip(w workload) (float64, error) {
	tb, _, err := c.setUpTCP(w)
	if err != nil {
		return 0, err
	}
	defer tb.close()
	times, err := tb.timeExchanges(64, 0)
	return probe.Quantile(times, 0.5), err
}

// idleConnections measures the memory in kB and the descriptors that each idle connection needs. It
// starts counting after the first 1000 connections, to exclude the proxy's fixed costs.
func idleConnections(c contender) ([]float64, error) {
	const first, more = 1000, 3000
	tb, _, err := c.setUpTCP(lightWorkload)
	if err != nil {
		return nil, err
	}
	defer tb.close()
	open := func(n int) (resident int64, descriptors int) {
		for i := 0; i < n && err == nil; i++ {
			var conn *net.TCPConn
			if conn, err = tb.connect(echo, ""); err == nil {
				err = exchange(conn, make([]byte, 1000))
			}
		}
		time.Sleep(time.Second)
		return tb.Resident(), tb.Descriptors()
	}
	resident, descriptors := open(first)
	residentAfter, descriptorsAfter := open(more)
	return []float64{float64(residentAfter-resident) / more / 1000, float64(descriptorsAfter-descriptors) / more}, err
}

// shortConnections measures how many connections per second can be opened, used for a small download
// and closed.
func shortConnections(c contender) ([]float64, error) {
	const clients, length = 8, 2 * time.Second
	tb, _, err := c.setUpTCP(lightWorkload)
	if err != nil {
		return nil, err
	}
	defer tb.close()
	var count atomic.Int64
	var group errgroup.Group
	end := time.Now().Add(length)
	for range clients {
		group.Go(func() error {
			for time.Now().Before(end) {
				if err := tb.fetch(1000); err != nil {
					return err
				}
				count.Add(1)
			}
			return nil
		})
	}
	err = group.Wait()
	return []float64{float64(count.Load()) / length.Seconds()}, err
}
