package main

import (
	"encoding/binary"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// cost gives the CPU seconds for a gigabyte downloaded, and the Gbit/s.
func cost(w work, connections int) func(contender) ([]float64, error) {
	return func(c contender) ([]float64, error) {
		o := download
		if connections > 1000 {
			o = lean
		}
		_, got, err := c.transfer(w, o, connections)
		gigabytes := float64(got.bytes) / 1e9
		return []float64{got.cpu.Seconds() / gigabytes, 8 * gigabytes / got.to.Sub(got.from).Seconds()}, err
	}
}

// light is for trials that never come near their limit.
var light = work{rate: 500 * shaper.Mbit}

func roundTrip(c contender) ([]float64, error) {
	r, _, err := c.setUpTCP(light)
	if err != nil {
		return nil, err
	}
	defer r.close()
	times, err := r.timeExchanges(64, 0)
	return []float64{probe.Quantile(times, 0.5)}, err
}

// idleConnections gives what each adds to a proxy that has 1000 already, so
// that its fixed costs do not count.
func idleConnections(c contender) ([]float64, error) {
	const first, more = 1000, 3000
	r, _, err := c.setUpTCP(light)
	if err != nil {
		return nil, err
	}
	defer r.close()
	open := func(n int) (resident int64, descriptors int) {
		for i := 0; i < n && err == nil; i++ {
			conn, dialErr := r.connect(echo, "")
			if err = dialErr; err == nil {
				err = exchange(conn, make([]byte, 1000))
			}
		}
		time.Sleep(time.Second)
		return r.Resident(), r.Descriptors()
	}
	resident, descriptors := open(first)
	residentAfter, descriptorsAfter := open(more)
	return []float64{float64(residentAfter-resident) / more / 1000, float64(descriptorsAfter-descriptors) / more}, err
}

func shortConnections(c contender) ([]float64, error) {
	const clients, length = 8, 2 * time.Second
	r, _, err := c.setUpTCP(light)
	if err != nil {
		return nil, err
	}
	defer r.close()
	var count atomic.Int64
	var group errgroup.Group
	end := time.Now().Add(length)
	for range clients {
		group.Go(func() error {
			for time.Now().Before(end) {
				if err := r.fetch(1000); err != nil {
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

// fetch gets a file on a connection of its own, which the upstream closes.
func (r *rig) fetch(size uint64) error {
	conn, err := probe.DialTCP(r.address, "")
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write(binary.BigEndian.AppendUint64([]byte{byte(file)}, size)); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}
