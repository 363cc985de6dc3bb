package cluster

import (
	"math"
	"testing"
	"time"

	"github.com/weir/weir/shaper"
)

func TestSaturationStartsWithABacklogAndEndsWhenThroughputFalls(t *testing.T) {
	now, bytes := time.Unix(1e9, 0), int64(0)
	d := demand{measuredAt: now}
	for i, r := range []struct {
		used, rate shaper.Rate
		backlog    time.Duration
		saturated  bool
	}{
		{800, 8000, 0, false},
		{800, 880, 30 * time.Millisecond, false}, // A short burst, such as a video frame, is not saturation.
		{880, 880, round, true},
		{3000, 4000, 0, true}, // The bucket has been granted more.
		{3000, 4000, 0, true}, // Another bucket is the bottleneck.
		{3000, 4000, 0, true},
		{3000, 4000, 0, true},
		{3000, 4000, 0, false},
		{4000, 4000, round, true},
		{1000, 4000, 0, false},
		{0, 4000, 0, false},
	} {
		now, bytes = now.Add(round), bytes+int64(float64(r.used)*round.Seconds())
		d.measure(now, shaper.Use{Rate: r.rate, Bytes: bytes, Backlog: r.backlog})
		if d.saturated != r.saturated {
			t.Errorf("in round %d saturated is %t", i, d.saturated)
		}
	}
	if d.need != 0 {
		t.Errorf("an idle bucket needs %v", d.need)
	}
}

type stubBucket struct{ bucket }

func (stubBucket) Set(_, _ shaper.Rate, _ bool) {}

func TestAGrantSetsTheRateOfTheBucket(t *testing.T) {
	const limit, instances = 3000, 3
	for name, c := range map[string]struct {
		aggregate, spare  bool
		need, share, fair shaper.Rate
		want              shaper.Rate
	}{
		"a saturated bucket runs at its share":         {true, true, limit, 1500, 1500, 1500},
		"a bucket without a share still moves":         {true, true, limit, 0, 1500, 30},
		"a steady bucket has headroom":                 {true, true, 600, 600, 600, 690},
		"spare rate counts as headroom":                {true, true, 600, 1400, 1400, 1400},
		"a need above the fair share gets no headroom": {true, true, 2000, 1500, 1500, 1500},
		"a light client may double":                    {false, false, 100, 100, 100, 350},
	} {
		l := lease{bucket: stubBucket{}, perClient: !c.aggregate, limit: limit}
		l.applyGrant(request{limit: limit, need: c.need, wantsSpare: c.spare}, grant{c.share, c.fair, limit, 2}, instances)
		if math.Abs(float64(l.rate-c.want)) > 1e-6 {
			t.Errorf("%s: %v, want %v", name, l.rate, c.want)
		}
	}
}

func TestTheLessAClientUsesTheLessItRenews(t *testing.T) {
	now := time.Unix(1e9, 0)
	for need, want := range map[shaper.Rate]time.Duration{100: lightRenewal, 900: busyRenewal} {
		l := lease{perClient: true, limit: 3000, renewed: now, demand: demand{need: need}}
		l.lastRequest = l.newRequest(now, 3)
		if at, _ := l.nextRenewal(now, 3); at.Sub(now) != want {
			t.Errorf("with a need of %v the lease renews after %v", need, at.Sub(now))
		}
	}
	if _, needed := (&lease{perClient: true, limit: 3000, demand: demand{need: 1}}).nextRenewal(now, 3); needed {
		t.Error("a negligible need requests a lease")
	}
}
