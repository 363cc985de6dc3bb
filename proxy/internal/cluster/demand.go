package cluster

import (
	"time"

	"github.com/weir/weir/shaper"
)

const (
	// A bucket that has had no token to spare for so long wants all that it can get.
	hungryAfter = 100 * time.Millisecond
	// Hunger lingers while use holds up, since another leased bucket on the same path
	// may be the narrow one for as long as its own lease takes.
	lingers = 3 * round
)

// A demand estimates what one bucket needs, from its use in each round.
type demand struct {
	measured time.Time
	bytes    int64
	used     shaper.Rate // in the last round
	need     shaper.Rate // the same, smoothed

	hungry   bool
	hungryAt time.Time // when that last showed
	usedAt   time.Time
}

func (d *demand) starve(now time.Time) { d.hungry, d.hungryAt = true, now }

func (d *demand) measure(now time.Time, u shaper.Use) {
	elapsed := now.Sub(d.measured)
	if elapsed < round/2 { // too short to tell a rate
		return
	}
	used, before := shaper.Rate(float64(max(0, u.Bytes-d.bytes))/elapsed.Seconds()), d.used
	d.measured, d.bytes, d.used = now, u.Bytes, used
	if used > 0 || u.Backlog > 0 {
		d.usedAt = now
	}
	if d.need = (d.need + used) / 2; used < d.need/2 || d.hungry {
		d.need = used
	}

	switch {
	case u.Backlog >= hungryAfter, d.hungry && used >= u.Rate*0.9, d.hungry && used > before*1.1:
		d.starve(now)
	case used < before*0.75 || now.Sub(d.hungryAt) > lingers:
		d.hungry = false
	}
}
