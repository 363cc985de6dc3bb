package shaper

import (
	"math"
	"time"

	"github.com/weir/weir/queue"
)

const (
	defaultBurst        = 5 * time.Millisecond
	defaultQueue        = 100 * time.Millisecond
	defaultQueueBytes   = 15_000
	defaultQueuePackets = 10

	// mtu is the payload of a full Ethernet frame. It is the smallest default burst, the
	// largest overdraft of a bucket, and the size of a delivery opportunity in a trace.
	mtu = 1500

	// maxCatchUp is how long a flow can be inactive and still make up the service that it
	// missed. It covers a stream that is writing, or whose goroutine is not running.
	maxCatchUp = 40 * time.Millisecond
)

// A Limit is what [Settings] give one level of the tree, with the defaults filled in
// and times converted to bytes or datagrams.
type Limit struct {
	Rate        Rate
	Trace       *Trace // If Trace is set, Rate is its mean.
	Burst       int    // in bytes
	PacketRate  PacketRate
	PacketBurst int
	// Queue bounds the waiting data. A field that does not apply is [math.MaxInt].
	Queue queue.Load
}

// Levels are the limits for a whole shaper, for each client, and for each flow.
type Levels struct{ Total, Client, Connection Limit }

// Levels returns the limits that result from s.
func (s Settings) Levels() Levels {
	total := s.limit(s.Rate, s.PacketRate)
	if s.Trace != nil {
		total = s.limit(s.Trace.Mean(), s.PacketRate)
		total.Trace = s.Trace
		if s.Burst.Unit == DefaultUnit {
			total.Burst = 0 // An unused delivery opportunity is lost.
		}
	}
	return Levels{
		Total:      total,
		Client:     s.limit(s.ClientRate, s.ClientPacketRate),
		Connection: s.limit(s.ConnectionRate, 0),
	}
}

// limit returns the limit of a level that has the given rates.
func (s Settings) limit(bytes Rate, packets PacketRate) Limit {
	l := Limit{Queue: queue.Load{Bytes: math.MaxInt, Packets: math.MaxInt}}
	if bytes > 0 {
		l.Rate = bytes
		l.Burst = s.Burst.tokens(float64(bytes), defaultBurst, mtu)
		l.Queue.Bytes = s.Queue.tokens(float64(bytes), defaultQueue, defaultQueueBytes)
	}
	if packets > 0 {
		l.PacketRate, l.PacketBurst = packets, s.PacketBurst
		if l.PacketBurst <= 0 {
			l.PacketBurst = max(1, tokensIn(defaultBurst, packets))
		}
		l.Queue.Packets = s.Queue.tokens(float64(packets), defaultQueue, defaultQueuePackets)
	}
	if bytes > 0 || packets > 0 {
		// A queue that is given in bytes or in packets keeps that unit for either kind of bucket.
		switch n := clamp(float64(s.Queue.N)); s.Queue.Unit {
		case ByteUnit:
			l.Queue = queue.Load{Bytes: n, Packets: math.MaxInt}
		case PacketUnit:
			l.Queue = queue.Load{Bytes: math.MaxInt, Packets: n}
		case DefaultUnit, TimeUnit:
		}
	}
	return l
}

// tokens converts a to tokens of a bucket with the given rate. The default amount is
// defaultTime at that rate, and at least minDefault.
func (a Amount) tokens(perSecond float64, defaultTime time.Duration, minDefault int) int {
	switch {
	case a.Unit == DefaultUnit:
		return max(tokensIn(defaultTime, perSecond), minDefault)
	case a.Unit == TimeUnit && a.N > 0:
		return max(tokensIn(time.Duration(a.N), perSecond), 1)
	default:
		return clamp(float64(a.N))
	}
}

// tokensIn returns the number of tokens that accumulate in d.
func tokensIn[R ~float64](d time.Duration, perSecond R) int {
	return clamp(math.Round(d.Seconds() * float64(perSecond)))
}

// clamp converts n to an int that is not negative, and is small enough for a sum of
// several such values not to overflow.
func clamp(n float64) int { return int(max(0, min(n, math.MaxInt/8))) }

// A level is the configuration that the nodes at one depth of the tree have in common.
type level struct {
	Limit
	Pooled
	aggregate bool // whether this is the level of a whole shaper or link
	rules     queue.Rules
	paused    bool
}

// A Class replaces a shaper's settings for some of its flows. The settings that cover
// all flows together still come from the shaper: Rate, Trace, PacketRate, Link, Guarantee
// and Weight. Sharing must be the same as the shaper's. A Class is immutable.
type Class struct {
	total, client, connection level
	resets                    bool // whether Overflow is Reset
	limited                   bool // whether any level has a byte rate
}

// NewClass returns the class with the given settings.
func NewClass(s Settings) *Class {
	limits := s.Levels()
	rules := queue.Rules{InOrder: s.Sharing == FIFO, DropOldest: s.Overflow == DropOldest}
	lowestRate := math.Inf(1)
	// nextLevel is called from the top down. Each level inherits PacketOverhead and
	// CatchUp from the levels above, since their buckets limit it too.
	nextLevel := func(l Limit) level {
		rules.Bound = l.Queue
		if l.Queue.Packets < math.MaxInt {
			rules.PacketOverhead = mtu
		}
		if l.Rate > 0 {
			lowestRate = min(lowestRate, float64(l.Rate))
			rules.CatchUp = tokensIn(maxCatchUp, lowestRate)
		} else if l.PacketRate > 0 {
			rules.CatchUp = max(rules.CatchUp, mtu)
		}
		return level{Limit: l, rules: rules}
	}
	c := &Class{total: nextLevel(limits.Total), client: nextLevel(limits.Client), connection: nextLevel(limits.Connection)}
	c.total.aggregate = true
	c.total.rules.Weight, c.total.rules.Guarantee = s.Weight, float64(s.Guarantee)
	c.total.Pooled, c.client.Pooled = s.Pooled, s.Pooled
	c.connection.paused = s.Paused
	c.resets, c.limited = s.Overflow == Reset, !math.IsInf(lowestRate, 1)
	return c
}

// WithClientsOf returns a copy of c that has the per-client limits of other.
func (c *Class) WithClientsOf(other *Class) *Class {
	mixed := *c
	mixed.client = other.client
	return &mixed
}
