package main

import (
	"time"

	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// excessDelay gives the milliseconds by which a round trip is longer than asked.
func excessDelay(c contender) ([]float64, error) {
	r, _, err := c.setUpTCP(work{rate: light.rate, delay: 10 * time.Millisecond})
	if err != nil {
		return nil, err
	}
	defer r.close()
	times, err := r.timeExchanges(64, 0)
	return []float64{probe.Quantile(times, 0.5) - 20}, err
}

// longFatLink gives a download's Mbit/s, the CPU seconds for a gigabyte, and the
// memory that the proxy grew by, over rate × delay.
func longFatLink(c contender) ([]float64, error) {
	w := work{rate: shaper.Gbit, delay: 100 * time.Millisecond}
	r, meter, err := c.setUpTCP(w)
	if err != nil {
		return nil, err
	}
	defer r.close()
	before := r.Resident()
	if err := r.load(download, 1, "", meter); err != nil {
		return nil, err
	}
	got := r.read(meter)
	return []float64{
		meter.Rate(got.from, got.to) / float64(shaper.Mbit),
		got.cpu.Seconds() / (float64(got.bytes) / 1e9),
		float64(r.Resident()-before) / (float64(w.rate) * w.delay.Seconds()),
	}, nil
}
