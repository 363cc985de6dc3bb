package queue

import "math"

// A Load is the room that entries take.
type Load struct{ Bytes, Packets int }

// Unbounded is the bound that every load fits.
var Unbounded = Load{Bytes: math.MaxInt, Packets: math.MaxInt}

// Sharing is the order in which a queue serves its children.
type Sharing uint8

const (
	// Fair serves the child that has had least: a round robin by the byte.
	Fair Sharing = iota
	// InOrder serves the oldest entry that may go, as if all stood in one FIFO.
	InOrder
)

// Overflow says what gives way when a queue is over its bound.
type Overflow uint8

const (
	// DropNewest gives up the newest entry of the longest FIFO.
	DropNewest Overflow = iota
	// DropOldest gives up the oldest entry of the longest FIFO.
	DropOldest
)

// Rules govern one [Queue].
type Rules struct {
	// Bound is the most that the queue and all below it may hold. A single
	// packet of any size fits, unless a figure of the bound is zero.
	Bound    Load
	Overflow Overflow
	Sharing  Sharing

	// PacketLength is what each packet adds to a child's bytes when the longest
	// is chosen. Set it where packets are what is scarce.
	PacketLength int

	// Slack is the service that children may catch up on after an absence,
	// divided among those that wait. Without it, a child with one flow would
	// lose its turns whenever that flow steps out to write. Zero is the parent's.
	Slack int

	// Weight is the queue's share among its siblings under [Fair]. Zero is 1.
	Weight int
	// Reserve times the parent's ReserveScale is the part of a queue's length that
	// does not count when the longest is chosen. The rest is divided by its weight.
	Reserve, ReserveScale float64
}

// A Lane is a kind of entry that can be paused apart from the other.
type Lane uint8

// The lanes.
const (
	Streams Lane = iota
	Datagrams
	laneCount
)

// Lanes is a set of lanes.
type Lanes uint8

// AllLanes holds both lanes.
const AllLanes Lanes = 1<<laneCount - 1

// Only returns the set that holds just l.
func (l Lane) Only() Lanes { return 1 << l }

// Has reports whether l is in the set.
func (s Lanes) Has(l Lane) bool { return s&l.Only() != 0 }
