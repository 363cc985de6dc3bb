package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/shaper/admit"
)

// maxAdmitted keeps a sliding log within 8 MB for a client.
const maxAdmitted = 1_000_000

// Admission is how often new connections and UDP flows may start. The zero value
// has no limit.
type Admission struct {
	Algorithm admit.Algorithm
	Limit     Frequency
	Burst     int // of the two buckets; zero is the limit's count
	// PerProxy counts all clients together.
	PerProxy bool
}

// A Frequency is a count in each span of time.
type Frequency struct {
	Count int
	Per   time.Duration
}

// Settings returns what a limiter does of a.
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
		return Frequency{}, errors.New("would let nobody in: for no limit, leave admit out")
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
	algorithms = choices[admit.Algorithm]{
		{"token-bucket", admit.TokenBucket},
		{"leaky-bucket", admit.LeakyBucket},
		{"fixed-window", admit.FixedWindow},
		{"sliding-log", admit.SlidingLog},
		{"sliding-counter", admit.SlidingCounter},
	}
	admitPers = choices[bool]{{"client", false}, {"proxy", true}}
)

func ifAdmitting(show func(Admission) string) func(*Proxy) string {
	return func(p *Proxy) string { return unless(p.Admit == Admission{}, show(p.Admit)) }
}

var admitKeys = []key[Proxy]{
	{
		"admit.limit", "how often connections and UDP flows may start: a `COUNT/TIME` like 100/s",
		field(func(p *Proxy) *Frequency { return &p.Admit.Limit }, ranged[Frequency]{parseFrequency, Frequency.valid}),
		ifAdmitting(func(a Admission) string { return a.Limit.String() }),
	},
	{
		"admit.algorithm", "`token-bucket`, leaky-bucket, fixed-window, sliding-log or sliding-counter (default token-bucket)",
		field(func(p *Proxy) *admit.Algorithm { return &p.Admit.Algorithm }, algorithms),
		ifAdmitting(func(a Admission) string { return algorithms.name(a.Algorithm) }),
	},
	{
		"admit.burst", "the `COUNT` that a token bucket holds, or that may wait in a leaky one (default: the limit's)",
		field(func(p *Proxy) *int { return &p.Admit.Burst }, counts(maxAdmitted)),
		ifAdmitting(func(a Admission) string { return unless(!a.hasBurst(), strconv.Itoa(cmp.Or(a.Burst, a.Limit.Count))) }),
	},
	{
		"admit.per", "whose limit that is: each `client`'s, or the proxy's (default client)",
		field(func(p *Proxy) *bool { return &p.Admit.PerProxy }, admitPers),
		ifAdmitting(func(a Admission) string { return admitPers.name(a.PerProxy) }),
	},
}

// check takes given for whether any key of admit was, even at its default.
func (a Admission) check(c checker, given bool) {
	if !given && a == (Admission{}) {
		return
	}
	c.absent(a.Limit == Frequency{}, `is required: give it like "100/s"`, "limit")
	c.check(a.Burst > 0 && !a.hasBurst(), `is for "token-bucket" and "leaky-bucket": a window admits its whole count at once, so remove it`, "burst")
}
