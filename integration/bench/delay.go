package main

import (
	"time"

	"github.com/weir/weir/shaper"
)

// excessDelay measures by how many milliseconds the median round trip exceeds the configured delay.
func excessDelay(c contender) ([]float64, error) {
	const delay = 10 * time.Millisecond
	median, err := c.medianRoundTrip(workload{rate: lightWorkload.rate, delay: delay})
	return []float64{median - milliseconds(2*delay)}, err
}

// longFatLink measures a download at a high rate and a long delay: the throughput in Mbit/s, the CPU
// seconds per gigabyte, and the proxy's memory growth as a multiple of the bandwidth-delay product.
func longFatLink(c contender) ([]float64, error) {
	w := workload{rate: shaper.Gbit, delay: 100 * time.Millisecond}
	tb, meter, err := c.setUpTCP(w)
	if err != nil {
		return nil, err
	}
	defer tb.close()
	before := tb.Resident()
	if err := tb.load(download, 1, "", meter); err != nil {
		return nil, err
	}
	got := tb.measure(meter)
	return []float64{
		meter.Rate(got.from, got.to) / float64(shaper.Mbit),
		got.cpuPerGB(),
		float64(tb.Resident()-before) / (float64(w.rate) * w.delay.Seconds()),
	}, nil
}
