package fault

import (
	"math/rand/v2"
	"time"
)

// An rng makes the random decisions of one stage. Each impairment has its own generator,
// so that turning one impairment on does not change the decisions of the others.
type rng struct {
	jitter, loss, duplicate, reorder, corrupt, slice rand.PCG

	inLossBurst bool // the previous packet was lost

	// A stream's losses are drawn once for each segment, ahead of the bytes being read.
	nextSegment int64 // the offset of the first segment that has had no draw
	lossPending bool  // the segment before nextSegment is lost, and nextRun has not yet reported it
}

func newRNG(seed uint64) *rng {
	r, seeds := new(rng), rand.NewPCG(seed, seed)
	// A new generator must come last, so that existing seeds keep giving the same decisions.
	for _, g := range [...]*rand.PCG{&r.jitter, &r.loss, &r.duplicate, &r.reorder, &r.corrupt, &r.slice} {
		g.Seed(seeds.Uint64(), seeds.Uint64())
	}
	return r
}

// uniform returns a number in [0, 1).
func uniform(g *rand.PCG) float64 { return float64(g.Uint64()>>11) / (1 << 53) }

func happens(g *rand.PCG, p Probability) bool { return p > 0 && uniform(g) < float64(p) }

// delay returns the delay, with jitter, of the next datagram or run of stream bytes.
func (r *rng) delay(s *Settings) time.Duration {
	if s.Jitter <= 0 {
		return s.Delay
	}
	return s.Delay + time.Duration(float64(min(s.Jitter, s.Delay))*(2*uniform(&r.jitter)-1))
}

// sliceSize returns the size limit of a stream's next write.
func (r *rng) sliceSize(s Slicing) int {
	return max(1, s.Slice-s.SliceSpread+int(uniform(&r.slice)*float64(2*s.SliceSpread+1)))
}

// lose decides whether the next packet is lost. Bursts follow the Gilbert model: a Markov chain
// with a good state and a lossy state, whose transition probabilities are chosen to give both
// the loss rate and the mean burst length.
func (r *rng) lose(s *Settings) bool {
	p := s.Loss
	if s.LossBurst > 0 && s.Loss > 0 && s.Loss < 1 {
		// Bursts shorter than Loss/(1-Loss) cannot add up to the loss rate.
		burst := max(Probability(s.LossBurst), s.Loss/(1-s.Loss))
		p = s.Loss / (burst * (1 - s.Loss))
		if r.inLossBurst {
			p = 1 - 1/burst
		}
	}
	r.inLossBurst = happens(&r.loss, p)
	return r.inLossBurst
}

// A verdict is what happens to one datagram.
type verdict struct {
	lost, duplicated, reordered, corrupted bool

	delay time.Duration
	bit   int // the index of the bit to flip, if the datagram is corrupted
}

// verdict decides on the next datagram, which has the given size in bytes.
func (r *rng) verdict(s *Settings, size int) verdict {
	v := verdict{
		lost:       r.lose(s),
		duplicated: happens(&r.duplicate, s.Duplicate),
		reordered:  happens(&r.reorder, s.Reorder),
		corrupted:  happens(&r.corrupt, s.Corrupt) && size > 0,
		delay:      r.delay(s),
	}
	if v.reordered {
		v.delay += s.reorderDelay()
	}
	if v.corrupted {
		v.bit = int(uniform(&r.corrupt) * float64(8*size))
	}
	return v
}

// nextRun looks at the n bytes of a stream that start at offset. It returns how many of them come
// before the next lost segment, and whether they themselves begin with a lost segment. Losses
// are drawn by offset, so they do not depend on the sizes of the reads.
func (r *rng) nextRun(s *Settings, offset int64, n int) (size int, lost bool) {
	if s.Loss <= 0 {
		return n, false
	}
	if r.nextSegment < offset { // loss was turned off for a while
		r.nextSegment, r.lossPending = (offset+SegmentSize-1)/SegmentSize*SegmentSize, false
	}
	for {
		if start := r.nextSegment - SegmentSize; r.lossPending && start > offset {
			return min(n, int(start-offset)), lost
		} else if r.lossPending {
			r.lossPending, lost = false, true
		}
		if r.nextSegment >= offset+int64(n) {
			return n, lost
		}
		r.lossPending = r.lose(s)
		r.nextSegment += SegmentSize
	}
}
