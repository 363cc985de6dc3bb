package cluster

import (
	"math"
	"testing"
	"time"

	"github.com/weir/weir/shaper"
)

func TestHungerShowsAsABacklogAndEndsWithTheUse(t *testing.T) {
	now, bytes := time.Unix(1e9, 0), int64(0)
	d := demand{measured: now}
	for i, r := range []struct {
		used, rate shaper.Rate
		backlog    time.Duration
		hungry     bool
	}{
		{800, 8000, 0, false},
		{800, 880, 30 * time.Millisecond, false}, // a frame of video
		{880, 880, round, true},
		{3000, 4000, 0, true}, // it has been given more
		{3000, 4000, 0, true}, // another bucket holds it back
		{3000, 4000, 0, true},
		{3000, 4000, 0, true},
		{3000, 4000, 0, false},
		{4000, 4000, round, true},
		{1000, 4000, 0, false},
		{0, 4000, 0, false},
	} {
		now, bytes = now.Add(round), bytes+int64(float64(r.used)*round.Seconds())
		d.measure(now, shaper.Use{Rate: r.rate, Bytes: bytes, Backlog: r.backlog})
		if d.hungry != r.hungry {
			t.Errorf("in round %d it is hungry: %t", i, d.hungry)
		}
	}
	if d.need != 0 {
		t.Errorf("at rest it needs %v", d.need)
	}
}

type stillBucket struct{ bucket }

func (stillBucket) Set(_, _ shaper.Rate, _ bool) {}

func TestWhatABucketRunsAt(t *testing.T) {
	const limit, instances = 3000, 3
	for name, c := range map[string]struct {
		whole, spare      bool
		need, share, fair shaper.Rate
		want              shaper.Rate
	}{
		"a hungry one has its share":        {true, true, limit, 1500, 1500, 1500},
		"or a little while others hold all": {true, true, limit, 0, 1500, 30},
		"a steady one has a margin":         {true, true, 600, 600, 600, 690},
		"unless it has spare":               {true, true, 600, 1400, 1400, 1400},
		"or is above its fair share":        {true, true, 2000, 1500, 1500, 1500},
		"a light client may double":         {false, false, 100, 100, 100, 350},
	} {
		h := tenancy{bucket: stillBucket{}, whole: c.whole, limit: limit}
		h.take(ask{limit: limit, need: c.need, takesSpare: c.spare}, grant{c.share, c.fair, limit, 2}, instances)
		if math.Abs(float64(h.rate-c.want)) > 1e-6 {
			t.Errorf("%s: %v, want %v", name, h.rate, c.want)
		}
	}
}

func TestTheLessAClientUsesTheLessItRenews(t *testing.T) {
	now := time.Unix(1e9, 0)
	for need, want := range map[shaper.Rate]time.Duration{100: lightRenewal, 900: busyRenewal} {
		h := tenancy{limit: 3000, renewed: now, demand: demand{need: need}}
		h.asked = h.ask(now, 3)
		if at, _ := h.due(now, 3); at.Sub(now) != want {
			t.Errorf("at %v it renews after %v", need, at.Sub(now))
		}
	}
	if _, asks := (&tenancy{limit: 3000, demand: demand{need: 1}}).due(now, 3); asks {
		t.Error("a trickle is reported")
	}
}
