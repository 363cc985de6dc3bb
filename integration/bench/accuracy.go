package main

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

var rates = []shaper.Rate{64 * shaper.Kbit, shaper.Mbit, 10 * shaper.Mbit, 100 * shaper.Mbit, shaper.Gbit, 5 * shaper.Gbit}

// worstError measures each rate in both directions, and returns the largest error in percent. Rates of
// up to 10 Mbit/s leave the machine nearly idle, so they are measured concurrently.
func worstError(c contender, rates []shaper.Rate, measure func(shaper.Rate, mode) (float64, error)) ([]float64, error) {
	errs := make([]float64, 2*len(rates))
	var group errgroup.Group
	for i := range errs {
		rate, m := rates[i/2], [...]mode{download, upload}[i%2]
		if rate > 10*shaper.Mbit {
			_ = group.Wait() // The final Wait returns any error.
		}
		group.Go(func() error {
			got, err := measure(rate, m)
			errs[i] = math.Abs(got/float64(rate)-1) * 100
			if err == nil {
				tracef("  %s %c at %s: %+.3f%%", c.name, m, config.FormatBits(rate), (got/float64(rate)-1)*100)
			}
			return err
		})
	}
	err := group.Wait()
	return []float64{slices.Max(errs)}, err
}

// rateError measures the worst rate error of TCP, with the given number of connections on one limit.
func rateError(connections int) measureFunc {
	return func(c contender) ([]float64, error) {
		return worstError(c, rates, func(rate shaper.Rate, m mode) (float64, error) {
			meter, got, err := c.transfer(workload{rate: rate, shared: connections > 1}, m, connections)
			if err != nil {
				return 0, err
			}
			return meter.Rate(got.from, got.to), nil
		})
	}
}

// ripple measures how much the throughput of a download varies between windows of 50 ms.
func ripple(c contender) ([]float64, error) {
	meter, got, err := c.transfer(workload{rate: shaper.Mbit}, download, 1)
	if err != nil {
		return nil, err
	}
	return []float64{meter.Ripple(got.from, got.to, 50*time.Millisecond)}, nil
}

// transferTime measures the worst error in the duration of a download that should take one second.
func transferTime(c contender) ([]float64, error) {
	return worstError(c, []shaper.Rate{shaper.Mbit, 100 * shaper.Mbit}, func(rate shaper.Rate, _ mode) (float64, error) {
		tb, _, err := c.setUpTCP(workload{rate: rate})
		if err != nil {
			return 0, err
		}
		defer tb.close()
		conn, err := tb.connect(file, "")
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if err := binary.Write(conn, binary.BigEndian, int64(rate)); err != nil {
			return 0, err
		}
		_, err = io.CopyN(io.Discard, conn, int64(rate))
		// worstError divides by the rate, so scale the duration in seconds by the rate.
		return float64(rate) * time.Since(start).Seconds(), err
	})
}

// fairness measures Jain's fairness index for two clients on one limit, one with 20 connections and
// the other with one.
func fairness(c contender) ([]float64, error) {
	tb, _, err := c.setUpTCP(workload{rate: 100 * shaper.Mbit, shared: true})
	if err != nil {
		return nil, err
	}
	defer tb.close()
	var many, one probe.Meter
	if err := errors.Join(tb.load(download, 20, "127.0.0.2", &many), tb.load(download, 1, "127.0.0.3", &one)); err != nil {
		return nil, err
	}
	got := tb.measure(&one)
	a, b := many.Rate(got.from, got.to), one.Rate(got.from, got.to)
	return []float64{(a + b) * (a + b) / (2 * (a*a + b*b))}, nil
}

// smallRequests measures the 99th percentile of the round trip of small messages, in milliseconds,
// while downloads saturate the same limit.
func smallRequests(c contender) ([]float64, error) {
	tb, meter, err := c.setUpTCP(workload{rate: 10 * shaper.Mbit, shared: true})
	if err != nil {
		return nil, err
	}
	defer tb.close()
	if err := tb.load(download, 8, "", meter); err != nil {
		return nil, err
	}
	time.Sleep(warmUp)
	times, err := tb.timeExchanges(300, 10*time.Millisecond)
	return []float64{probe.Quantile(times, 0.99)}, err
}

// hiddenUpload measures how many megabytes an uploader has written after two seconds that have not yet
// reached the upstream.
func hiddenUpload(c contender) ([]float64, error) {
	tb, uploads, err := c.setUpTCP(workload{rate: shaper.Mbit})
	if err != nil {
		return nil, err
	}
	defer tb.close()
	conn, err := tb.connect(upload, "")
	if err != nil {
		return nil, err
	}
	_ = conn.SetWriteDeadline(time.Now().Add(2 * time.Second))
	written, _ := conn.Write(make([]byte, 64<<20)) // The write is expected to time out.
	return []float64{float64(int64(written)-uploads.Total()) / 1e6}, nil
}
