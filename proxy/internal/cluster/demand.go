package cluster

import (
	"time"

	"github.com/weir/weir/shaper"
)

const (
	// A bucket that has had a backlog for saturatedAfter is saturated.
	saturatedAfter = 100 * time.Millisecond
	// A bucket stays saturated for saturationHold unless its throughput falls. Another
	// leased bucket on the same path may be the bottleneck until its own lease is renewed.
	saturationHold = 3 * round
)

// A demand estimates what one bucket needs, from its throughput in each round.
type demand struct {
	measuredAt time.Time
	bytes      int64       // This is the bucket's byte counter at measuredAt.
	throughput shaper.Rate // This was measured over the last round.
	// need is an exponentially weighted moving average of the throughput. It skips the
	// smoothing after a sharp fall, and while the bucket is saturated.
	need shaper.Rate

	// saturated is true while the bucket would use any rate that it is granted.
	saturated   bool
	saturatedAt time.Time // This is when the bucket last showed saturation.
	activeAt    time.Time // This is when the bucket last had traffic or a backlog.
}

func (d *demand) markSaturated(now time.Time) { d.saturated, d.saturatedAt = true, now }

// measure updates the estimate from the bucket's counters.
func (d *demand) measure(now time.Time, use shaper.Use) {
	elapsed := now.Sub(d.measuredAt)
	if elapsed < round/2 { // The interval is too short to give a reliable rate.
		return
	}
	previous := d.throughput
	current := shaper.Rate(float64(max(0, use.Bytes-d.bytes)) / elapsed.Seconds())
	d.measuredAt, d.bytes, d.throughput = now, use.Bytes, current
	if current > 0 || use.Backlog > 0 {
		d.activeAt = now
	}
	d.need = (d.need + current) / 2
	if current < d.need/2 || d.saturated {
		d.need = current
	}

	nearRate, rising, falling := current >= use.Rate*0.9, current > previous*1.1, current < previous*0.75
	switch {
	case use.Backlog >= saturatedAfter, d.saturated && (nearRate || rising):
		d.markSaturated(now)
	case falling, now.Sub(d.saturatedAt) > saturationHold:
		d.saturated = false
	}
}
