package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/shaper/admit"
)

// maxAdmitted is the largest count of a limit. It keeps one client's sliding log within 8 MB.
const maxAdmitted = 1_000_000

// Admission limits how often new connections and UDP flows may start. The zero value
// means no limit.
type Admission struct {
	Algorithm admit.Algorithm
	Limit     Frequency
	Burst     int // The size of a token bucket or a leaky bucket. Zero means the limit's count.
	// PerProxy applies the limit to all clients together, instead of to each client.
	PerProxy bool
}

// A Frequency is a count per interval.
type Frequency struct {
	Count int
	Per   time.Duration
}

// Settings returns the part of a that package admit enforces.
func (a Admission) Settings() admit.Settings {
	return admit.Settings{Algorithm: a.Algorithm, Count: a.Limit.Count, Per: a.Limit.Per, Burst: a.Burst}
}

func (a Admission) hasBurst() bool {
	return a.Algorithm == admit.TokenBucket || a.Algorithm == admit.LeakyBucket
}

// parseFrequency reads "100/s", "20/10s" or "1000/m".
func parseFrequency(text string) (Frequency, error) {
	q, err := parseQuantity(text, `"100/s" or "20/10s"`)
	if err != nil {
		return Frequency{}, err
	}
	unit, seconds, err := cutInterval(q.unit)
	switch {
	case err != nil:
		return Frequency{}, err
	case !strings.Contains(q.unit, "/") || !isWord(unit, "", "connection", "connections"):
		return Frequency{}, fmt.Errorf(`is not a count for an interval: write "%s/s"`, q.digits)
	case q.number == 0:
		return Frequency{}, errors.New("would admit nobody: for no limit, leave admit out")
	case q.number != math.Trunc(q.number):
		return Frequency{}, errors.New(`is not a whole count: lengthen the interval, as in "1/2s"`)
	case q.number > maxAdmitted:
		return Frequency{}, fmt.Errorf("counts more than %d: shorten the interval", maxAdmitted)
	}
	return Frequency{int(q.number), time.Duration(math.Round(seconds * float64(time.Second)))}, nil
}

func (f Frequency) valid() bool {
	return f == Frequency{} || f.Count >= 1 && f.Count <= maxAdmitted && f.Per > 0 && f.Per <= Never
}

func (f Frequency) String() string { return fmt.Sprint(f.Count, "/", f.Per) }

var (
	algorithms = enum([]choice[admit.Algorithm]{
		{"token-bucket", admit.TokenBucket},
		{"leaky-bucket", admit.LeakyBucket},
		{"fixed-window", admit.FixedWindow},
		{"sliding-log", admit.SlidingLog},
		{"sliding-counter", admit.SlidingCounter},
	})
	admitScopes = enum([]choice[bool]{{"client", false}, {"proxy", true}})
)

var admitKeys = keyTable[Proxy]{
	{
		name: "admit.limit", help: "how often connections and UDP flows may start: a `COUNT/TIME` like 100/s",
		value: field(func(p *Proxy) *Frequency { return &p.Admit.Limit }, newValueType(parseFrequency, Frequency.valid)),
	},
	{
		name: "admit.algorithm", help: "the `ALGORITHM`: token-bucket, leaky-bucket, fixed-window, sliding-log or sliding-counter (default token-bucket)",
		value: field(func(p *Proxy) *admit.Algorithm { return &p.Admit.Algorithm }, algorithms), dependsOn: "admit.limit", defaultText: "token-bucket",
	},
	{
		name: "admit.burst", help: "the `COUNT` that a token bucket holds, or that may wait in a leaky bucket (default: the count of --admit-limit)",
		value: field(func(p *Proxy) *int { return &p.Admit.Burst }, counts(maxAdmitted)), dependsOn: "admit.limit",
		computeDefault: func(p *Proxy) string { return textIf(p.Admit.hasBurst(), strconv.Itoa(p.Admit.Limit.Count)) },
	},
	{
		name: "admit.per", help: "the `SCOPE` of --admit-limit: client or proxy (default client)",
		value: field(func(p *Proxy) *bool { return &p.Admit.PerProxy }, admitScopes), dependsOn: "admit.limit", defaultText: "client",
	},
}

func (a Admission) check(c checker) {
	c.addIf(a.Limit == Frequency{}, missingKey, `is required: give it like "100/s"`, "limit")
	c.addIf(a.Burst > 0 && !a.hasBurst(), badValue, `is for "token-bucket" and "leaky-bucket": a window admits its whole count at once, so remove it`, "burst")
}
