package shaper

import (
	"math"
	"time"

	"github.com/weir/weir/queue"
)

// A Rate is a number of payload bytes a second. Zero means unlimited.
type Rate float64

// Units of [Rate], each a second: 10 * Mbit is ten megabits a second.
const (
	Kbit Rate = 1000 / 8
	Mbit      = 1000 * Kbit
	Gbit      = 1000 * Mbit
	KB   Rate = 1000
	MB        = 1000 * KB
)

// A PacketRate is a number of datagrams a second. Zero means unlimited.
type PacketRate float64

// A Unit is what an [Amount] counts.
type Unit uint8

// The units. An amount in DefaultUnit stands for the default of its setting.
const (
	DefaultUnit Unit = iota
	ByteUnit
	TimeUnit
	PacketUnit
)

// An Amount is the size of a burst or a queue. The zero value is the default.
type Amount struct {
	N    int64
	Unit Unit
}

// Bytes returns an amount of n bytes.
func Bytes(n int64) Amount { return Amount{n, ByteUnit} }

// Time returns the amount that a bucket passes in d, at its own rate.
func Time(d time.Duration) Amount { return Amount{int64(d), TimeUnit} }

// Packets returns an amount of n datagrams. It suits a queue, not a burst.
func Packets(n int64) Amount { return Amount{n, PacketUnit} }

// Sharing is the order in which waiting flows are served.
type Sharing = queue.Sharing

const (
	// Fair serves clients in turn, and each client's flows in turn. A quiet
	// flow's small message passes those that wait.
	Fair = queue.Fair
	// FIFO serves in order of arrival, like a plain router.
	FIFO = queue.InOrder
)

// Overflow is what happens when a queue is full.
type Overflow uint8

const (
	// Drop drops the newest datagram of the longest flow. Streams wait.
	Drop Overflow = iota
	// DropOldest drops the oldest datagram of the longest flow. Streams wait.
	DropOldest
	// Reset is like Drop, but streams count against the queue too, and the
	// longest one fails with [ErrOverrun].
	Reset
)

// Settings are the limits of a [Shaper]. Every rate that is set applies. The
// zero value limits nothing.
type Settings struct {
	Rate           Rate   // for all flows together
	Trace          *Trace // in place of Rate
	ClientRate     Rate   // for each client
	ConnectionRate Rate   // for each flow

	PacketRate       PacketRate // for all datagram flows together
	ClientPacketRate PacketRate // for each client's

	// Burst is what an idle byte bucket saves up: by default 5 ms, and at least
	// 1500 bytes.
	Burst Amount
	// PacketBurst is the same for a datagram bucket: by default 5 ms, and at
	// least one datagram.
	PacketBurst int

	// Queue is what may wait behind each bucket: by default 100 ms, and at least
	// 15 kB behind a byte bucket or 10 datagrams behind a datagram bucket.
	Queue    Amount
	Overflow Overflow
	Sharing  Sharing

	// Link is what the shaper draws on, with others. It must be of the same scheduler.
	Link *Link
	// Guarantee is what the shaper gets of a full link before the weights divide
	// the rest. If the link has less than all guarantees, they fall short alike.
	Guarantee Rate
	Weight    int // by default 1

	// Pooled shares Rate and ClientRate with other processes. It rules out a Trace.
	Pooled Pooled

	// Paused lets nothing pass. Streams wait, and datagrams queue.
	Paused bool
}

const (
	defaultBurst        = 5 * time.Millisecond
	defaultQueue        = 100 * time.Millisecond
	defaultQueueBytes   = 15_000
	defaultQueuePackets = 10

	// quantum is one full Ethernet frame: the least default burst, and the most
	// that a bucket lends.
	quantum = 1500

	// slack is the absence that a flow can make up for, in time at the rate. It
	// covers a flow that is writing, or is descheduled, when its turn comes.
	slack = 40 * time.Millisecond
)

// A Limit is one level of [Settings], with the defaults and times worked out.
type Limit struct {
	Rate        Rate
	Trace       *Trace // if set, Rate is its mean
	Burst       int    // bytes
	PacketRate  PacketRate
	PacketBurst int
	// Queue bounds what waits. A figure that does not apply is [math.MaxInt].
	Queue queue.Load
}

// Levels are the limits of a shaper's tree.
type Levels struct{ Total, Client, Connection Limit }

// Levels returns the limits that s puts in force.
func (s Settings) Levels() Levels {
	total := s.limit(s.Rate, s.PacketRate)
	if s.Trace != nil {
		total = s.limit(s.Trace.Mean(), s.PacketRate)
		total.Trace = s.Trace
		if s.Burst.Unit == DefaultUnit {
			total.Burst = 0 // an unused chance is lost
		}
	}
	return Levels{
		Total:      total,
		Client:     s.limit(s.ClientRate, s.ClientPacketRate),
		Connection: s.limit(s.ConnectionRate, 0),
	}
}

func (s Settings) limit(bytes Rate, packets PacketRate) Limit {
	l := Limit{Queue: queue.Unbounded}
	if bytes > 0 {
		l.Rate = bytes
		l.Burst = s.Burst.at(float64(bytes), defaultBurst, quantum)
		l.Queue.Bytes = s.Queue.at(float64(bytes), defaultQueue, defaultQueueBytes)
	}
	if packets > 0 {
		l.PacketRate, l.PacketBurst = packets, s.PacketBurst
		if l.PacketBurst <= 0 {
			l.PacketBurst = max(1, during(defaultBurst, float64(packets)))
		}
		l.Queue.Packets = s.Queue.at(float64(packets), defaultQueue, defaultQueuePackets)
	}
	if bytes > 0 || packets > 0 {
		// A size or a count holds as it stands, behind either kind of bucket.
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

// at returns a in tokens of a bucket that gains perSecond of them.
func (a Amount) at(perSecond float64, byDefault time.Duration, atLeast int) int {
	switch {
	case a.Unit == DefaultUnit:
		return max(during(byDefault, perSecond), atLeast)
	case a.Unit == TimeUnit && a.N > 0:
		return max(during(time.Duration(a.N), perSecond), 1)
	default:
		return clamp(float64(a.N))
	}
}

// during returns the tokens that accrue in d.
func during(d time.Duration, perSecond float64) int {
	return clamp(math.Round(d.Seconds() * perSecond))
}

// clamp converts n to an int that is not negative and can be added to a few
// others like it.
func clamp(n float64) int { return int(max(0, min(n, math.MaxInt/8))) }
