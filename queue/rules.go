package queue

// A Load is the space that entries take in a queue.
type Load struct{ Bytes, Packets int }

// Rules are the settings of one [Queue].
type Rules struct {
	// Bound is the greatest load that the queue's subtree may hold. A single packet of
	// any size always fits, unless a field of Bound is zero.
	Bound Load
	// DropOldest makes a leaf lose its oldest entry on overflow (head drop). Otherwise the
	// leaf loses its newest entry (tail drop).
	DropOldest bool
	// InOrder makes the queue serve the oldest entry that is not paused, as a single FIFO
	// would. Otherwise the queue serves the child that has had the least service for its weight.
	InOrder bool

	// PacketOverhead is the number of bytes that each packet adds to a child's length
	// when the longest child is chosen. Set it if the bound is a number of packets.
	PacketOverhead int

	// CatchUp is the service that children may make up for after being inactive. It is
	// divided among the active children. Without it, a child with a single stream would
	// fall short of its fair share, because a stream is inactive while it writes. Zero
	// means the parent's CatchUp.
	CatchUp int

	// Weight is the queue's weight among its siblings in fair queueing. Zero means 1.
	Weight int
	// Guarantee, multiplied by the parent's ProtectedPerGuarantee, is the number of the queue's bytes
	// that are ignored when the longest child is chosen.
	Guarantee, ProtectedPerGuarantee float64
}

// A Kind is a kind of traffic, or a set of kinds combined with |. Each kind can be paused
// separately, so that a limit on datagrams does not hold up streams in the same tree.
type Kind uint8

// The kinds of traffic.
const (
	Streams Kind = 1 << iota
	Datagrams
	AllKinds = Streams | Datagrams
)

// These constants index the arrays that have an element for each kind. Index i is for the kind 1<<i.
const (
	streamsIndex = iota
	datagramsIndex
	kindCount
)

func (k Kind) has(other Kind) bool { return k&other != 0 }
