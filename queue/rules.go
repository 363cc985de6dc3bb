package queue

import "math"

// A Load is the space that entries take in a queue.
type Load struct{ Bytes, Packets int }

// Unbounded is a bound that no load exceeds.
var Unbounded = Load{Bytes: math.MaxInt, Packets: math.MaxInt}

// Sharing is the order in which a queue serves its children.
type Sharing uint8

const (
	// Fair serves the child that has received the least service for its weight.
	Fair Sharing = iota
	// InOrder serves the oldest entry that is not paused, as a single FIFO would.
	InOrder
)

// Rules are the settings of one [Queue].
type Rules struct {
	// Bound is the greatest load that the queue's subtree may hold. A single packet of
	// any size always fits, unless a field of Bound is zero.
	Bound Load
	// DropOldest makes a leaf lose its oldest entry on overflow (head drop). Otherwise the
	// leaf loses its newest entry (tail drop).
	DropOldest bool
	Sharing    Sharing

	// PacketOverhead is the number of bytes that each packet adds to a child's length
	// when the longest child is chosen. Set it if the bound is a number of packets.
	PacketOverhead int

	// CatchUp is the service that children may make up for after being inactive. It is
	// divided among the active children. Without it, a child with a single stream would
	// fall short of its fair share, because a stream is inactive while it writes. Zero
	// means the parent's CatchUp.
	CatchUp int

	// Weight is the queue's weight among its siblings under [Fair]. Zero means 1.
	Weight int
	// Reserve, multiplied by the parent's ReserveScale, is the number of the queue's bytes
	// that are ignored when the longest child is chosen.
	Reserve, ReserveScale float64
}

// A Kind is a kind of traffic. Each kind can be paused separately, so that a limit on
// datagrams does not hold up streams in the same tree.
type Kind uint8

// The kinds of traffic.
const (
	Streams Kind = iota
	Datagrams
	kindCount
)

// Kinds is a set of kinds of traffic.
type Kinds uint8

// AllKinds is the set of both kinds.
const AllKinds Kinds = 1<<kindCount - 1

// Only returns the set that holds only k.
func (k Kind) Only() Kinds { return 1 << k }

func (s Kinds) has(k Kind) bool { return s&k.Only() != 0 }
