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

// worstError returns the largest error in percent, over rates and directions.
// Rates that leave the machine nearly idle are measured side by side.
func worstError(c contender, rates []shaper.Rate, measure func(shaper.Rate, order) (float64, error)) ([]float64, error) {
	errs := make([]float64, 2*len(rates))
	var group errgroup.Group
	for i := range errs {
		rate, o := rates[i/2], [...]order{download, upload}[i%2]
		if rate > 10*shaper.Mbit {
			_ = group.Wait() // the last one returns the error
		}
		group.Go(func() error {
			got, err := measure(rate, o)
			errs[i] = math.Abs(got/float64(rate)-1) * 100
			if err == nil {
				tracef("  %s %c at %s: %+.3f%%", c.name, o, config.FormatBits(rate), (got/float64(rate)-1)*100)
			}
			return err
		})
	}
	err := group.Wait()
	return []float64{slices.Max(errs)}, err
}

func rateError(connections int) func(contender) ([]float64, error) {
	return func(c contender) ([]float64, error) {
		return worstError(c, rates, func(rate shaper.Rate, o order) (float64, error) {
			meter, got, err := c.transfer(work{rate: rate, shared: connections > 1}, o, connections)
			if err != nil {
				return 0, err
			}
			return meter.Rate(got.from, got.to), nil
		})
	}
}

func ripple(c contender) ([]float64, error) {
	meter, got, err := c.transfer(work{rate: shaper.Mbit}, download, 1)
	if err != nil {
		return nil, err
	}
	return []float64{meter.Ripple(got.from, got.to, 50*time.Millisecond)}, nil
}

func transferTime(c contender) ([]float64, error) {
	return worstError(c, []shaper.Rate{shaper.Mbit, 100 * shaper.Mbit}, func(rate shaper.Rate, _ order) (float64, error) {
		r, _, err := c.setUpTCP(work{rate: rate})
		if err != nil {
			return 0, err
		}
		defer r.close()
		conn, err := r.connect(file, "")
		if err != nil {
			return 0, err
		}
		start := time.Now()
		if err := binary.Write(conn, binary.BigEndian, int64(rate)); err != nil {
			return 0, err
		}
		_, err = io.CopyN(io.Discard, conn, int64(rate))
		return float64(rate) * time.Since(start).Seconds(), err // against the rate, as the time is against 1 s
	})
}

func fairness(c contender) ([]float64, error) {
	r, _, err := c.setUpTCP(work{rate: 100 * shaper.Mbit, shared: true})
	if err != nil {
		return nil, err
	}
	defer r.close()
	var many, one probe.Meter
	if err := errors.Join(r.load(download, 20, "127.0.0.2", &many), r.load(download, 1, "127.0.0.3", &one)); err != nil {
		return nil, err
	}
	got := r.read(&one)
	a, b := many.Rate(got.from, got.to), one.Rate(got.from, got.to)
	return []float64{(a + b) * (a + b) / (2 * (a*a + b*b))}, nil
}

func smallRequests(c contender) ([]float64, error) {
	r, meter, err := c.setUpTCP(work{rate: 10 * shaper.Mbit, shared: true})
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.load(download, 8, "", meter); err != nil {
		return nil, err
	}
	time.Sleep(warmUp)
	times, err := r.timeExchanges(300, 10*time.Millisecond)
	return []float64{probe.Quantile(times, 0.99)}, err
}

// timeExchanges returns the milliseconds of each round trip during a span.
func (r *rig) timeExchanges(size int, pause time.Duration) (times []float64, err error) {
	conn, err := r.connect(echo, "")
	message := make([]byte, size)
	for end := time.Now().Add(span); err == nil && time.Now().Before(end); time.Sleep(pause) {
		start := time.Now()
		err = exchange(conn, message)
		times = append(times, time.Since(start).Seconds()*1000)
	}
	return times, err
}

func hiddenUpload(c contender) ([]float64, error) {
	r, uploads, err := c.setUpTCP(work{rate: shaper.Mbit})
	if err != nil {
		return nil, err
	}
	defer r.close()
	conn, err := r.connect(upload, "")
	if err != nil {
		return nil, err
	}
	_ = conn.SetWriteDeadline(time.Now().Add(2 * time.Second))
	written, _ := conn.Write(make([]byte, 64<<20)) // it ends at the deadline
	return []float64{float64(int64(written)-uploads.Total()) / 1e6}, nil
}
