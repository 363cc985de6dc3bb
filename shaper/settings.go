package shaper

import "time"

// A Rate is a number of payload bytes per second. Zero means unlimited.
type Rate float64

// These are the units of [Rate]. For example, 10 * Mbit is ten megabits per second.
const (
	Kbit Rate = 1000 / 8
	Mbit      = 1000 * Kbit
	Gbit      = 1000 * Mbit
	KB   Rate = 1000
	MB        = 1000 * KB
)

// A PacketRate is a number of datagrams per second. Zero means unlimited.
type PacketRate float64

// A Unit is what an [Amount] counts.
type Unit uint8

// These are the units of [Amount]. An amount in DefaultUnit selects the setting's default.
const (
	DefaultUnit Unit = iota
	ByteUnit
	TimeUnit
	PacketUnit
)

// An Amount is the size of a burst or a queue. The zero value selects the default.
type Amount struct {
	N    int64
	Unit Unit
}

// Bytes returns an amount of n bytes.
func Bytes(n int64) Amount { return Amount{n, ByteUnit} }

// Time returns the amount that a bucket passes in d, at the bucket's own rate.
func Time(d time.Duration) Amount { return Amount{int64(d), TimeUnit} }

// Packets returns an amount of n datagrams. It is meant for a queue, not for a burst.
func Packets(n int64) Amount { return Amount{n, PacketUnit} }

// Sharing is the order in which waiting flows are served.
type Sharing uint8

const (
	// Fair divides the rate equally among clients, and a client's part equally among its
	// flows. A small message of a sparse flow goes ahead of the waiting flows.
	Fair Sharing = iota
	// FIFO serves data in order of arrival, like a plain router.
	FIFO
)

// Overflow says what happens when a queue is full.
type Overflow uint8

const (
	// Drop drops the newest datagram of the flow with the longest queue. Streams wait.
	Drop Overflow = iota
	// DropOldest drops the oldest datagram of the flow with the longest queue. Streams wait.
	DropOldest
	// Reset is like Drop, but also polices streams: their claims count against the queue,
	// and the stream with the largest claim fails with [ErrOverrun].
	Reset
)

// Settings are the limits of a [Shaper]. Every rate that is set applies. The zero value
// limits nothing.
type Settings struct {
	Rate           Rate   // for all flows together
	Trace          *Trace // replaces Rate if set
	ClientRate     Rate   // for each client
	ConnectionRate Rate   // for each flow

	PacketRate       PacketRate // for all datagram flows together
	ClientPacketRate PacketRate // for each client's datagram flows

	// Burst is the most tokens that an idle byte bucket accumulates. The default is 5 ms
	// at the bucket's rate, and at least 1500 bytes.
	Burst Amount
	// PacketBurst is the same for a packet bucket. The default is 5 ms at the bucket's
	// rate, and at least one datagram.
	PacketBurst int

	// Queue is the most data that may wait for each bucket. The default is 100 ms at the
	// bucket's rate, and at least 15 kB for a byte bucket or 10 datagrams for a packet bucket.
	Queue    Amount
	Overflow Overflow
	Sharing  Sharing

	// Link, if set, is a further limit that the shaper has in common with other shapers.
	// The link must use the same scheduler as the shaper.
	Link *Link
	// Guarantee is the rate that the shaper gets on a saturated link before the weights
	// divide the rest. If the guarantees add up to more than the link's rate, they are all
	// reduced in proportion.
	Guarantee Rate
	// Weight is the shaper's weight on the link. Zero means 1.
	Weight int

	// Pooled divides Rate and ClientRate among several processes. It cannot be used with Trace.
	Pooled Pooled

	// Paused stops all traffic. Streams wait, and datagrams are queued.
	Paused bool
}
