package shaper

import (
	"math"
	"time"

	"github.com/weir/weir/queue"
)

// This file decides how much data is released at a time. Small amounts give a smooth
// flow, and large amounts need fewer wake-ups and writes.
//
// A quantum is the number of bytes that a waiting stream is granted at once. A round is
// the time in which a bucket grants each of its waiting streams one quantum. Rounds are
// short while few streams wait, and lengthen as more do, which bounds the number of
// writes per second.

const (
	// timerResolution is the shortest time between two dispatches. It bounds the number of
	// wake-ups, and is about the precision of a Go timer in an idle process.
	timerResolution = time.Millisecond

	minRound = 5 * time.Millisecond
	maxRound = time.Second

	// efficientWrite is the size beyond which a longer round does not enlarge a quantum.
	// A smaller write costs about the same CPU time whatever its size.
	efficientWrite = 128 << 10

	// Timers for long rounds are rounded up to a multiple of timerCoalescing, so that many
	// of them fire in one dispatch.
	timerCoalescing = 10 * time.Millisecond
)

// roundAmong returns the length of a round for a number of waiting streams: a millisecond
// for each stream up to 225, and beyond that in proportion to the square root.
func roundAmong(streams int) time.Duration {
	n := float64(streams)
	milliseconds := min(n, 15*math.Sqrt(n))
	return min(time.Duration(milliseconds*float64(time.Millisecond)), maxRound)
}

// competingStreams returns the number of waiting streams that determines the round at n.
// Each shaper gets an equal part of the scheduler's wake-ups, so a shaper with few streams
// keeps short rounds beside a shaper with many.
func (n *node) competingStreams() int {
	for !n.level.aggregate {
		n = n.parent
	}
	return min(n.sched.claims, n.queue.Leaves()*n.sched.claimingShapers)
}

// tokensPerWakeup returns the tokens of the bucket's shortest round. That round is
// minRound, unless a smaller burst asks for a smoother flow.
func (b *bucket) tokensPerWakeup() int {
	return max(1, tokensIn(timerResolution, b.rate), min(b.burst, tokensIn(minRound, b.rate)))
}

// quantum returns the tokens of one round, divided among the bucket's waiting flows.
func (b *bucket) quantum() int {
	perWakeup := b.tokensPerWakeup()
	stretch := max(1, float64(roundAmong(b.node.competingStreams()))/float64(minRound))
	perFlow := int(float64(perWakeup)*stretch) / max(1, b.node.queue.Leaves())

	smallest, largest := min(perWakeup, mtu), max(perWakeup, efficientWrite)
	if b.node.queue.Load().Packets > 0 {
		largest = perWakeup // The waiting datagrams would overflow their queue during a long round.
	} else if b.lease != nil {
		largest = min(largest, perWakeup*int(b.lease.maxQuantumTime()/minRound))
	}
	return max(smallest, min(largest, perFlow))
}

// threshold returns the number of tokens that the bucket must hold to serve an item. A
// datagram passes whole. A stream needs half a quantum, so that the write is worth its
// cost, but needs no more than an idle bucket can hold.
func (b *bucket) threshold(now time.Time, kind queue.Kind, size int) int {
	if kind == queue.Datagrams {
		return b.datagramThreshold(size)
	}
	if b.flushing {
		return 1
	}
	tokens := min(size, (b.quantum()+1)/2)
	if !b.busy(now) {
		tokens = min(tokens, max(b.tokensPerWakeup(), b.burst))
	}
	return tokens
}

// wakeupTarget returns the number of tokens that a throttled bucket should wait for before
// it serves an item, and whether that wait is longer than the shortest round.
func (b *bucket) wakeupTarget(kind queue.Kind, size int) (tokens int, long bool) {
	if kind == queue.Datagrams {
		return b.datagramThreshold(size), false
	}
	perWakeup, quantum := b.tokensPerWakeup(), b.quantum()
	if quantum <= perWakeup {
		return min(size, perWakeup), false
	}
	// The target varies from half a quantum to one and a half. Otherwise streams that each
	// have their own bucket would all wake at the same time.
	tokens = min(size, (quantum+1)/2+int(float64(quantum)*b.node.sched.nextSpread()))
	return tokens, tokens > perWakeup
}

// nextSpread returns the next number of the golden-ratio sequence. Any run of consecutive
// numbers is spread evenly over [0, 1).
func (s *Scheduler) nextSpread() float64 {
	_, s.spread = math.Modf(s.spread + math.Phi)
	return s.spread
}
