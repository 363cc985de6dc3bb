package fault

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/buffer"
)

// Counts say what a stage did to a batch of datagrams.
type Counts struct {
	// The datagrams that were dropped, by cause.
	Blackholed, Lost, OutOfMemory int
	// The datagrams that were altered.
	Duplicated, Reordered, Corrupted int
	// DiscardedBytes will never leave the stage, and DuplicatedBytes will leave it twice.
	DiscardedBytes, DuplicatedBytes int
}

// PassesDatagrams reports whether the stage is empty and would leave datagrams as they are.
// Its user may then send them directly, without the copy that [Stage.AddDatagrams] makes.
func (s *Stage) PassesDatagrams() bool {
	f := s.settings
	return s.Len() == 0 && f.State != Blackhole && f.Delay <= 0 && max(f.Loss, f.Duplicate, f.Reorder, f.Corrupt) <= 0
}

// AddDatagrams decides on each datagram, and keeps a copy of those that are to be delivered.
func (s *Stage) AddDatagrams(datagrams [][]byte) (counts Counts) {
	now := s.clock()
	for _, d := range datagrams {
		before := s.Len()
		s.addDatagram(now, d, &counts)
		if copies := s.Len() - before; copies == 0 {
			counts.DiscardedBytes += len(d)
		} else {
			counts.DuplicatedBytes += (copies - 1) * len(d)
		}
	}
	return counts
}

func (s *Stage) addDatagram(now time.Duration, datagram []byte, counts *Counts) {
	if s.settings.State == Blackhole {
		counts.Blackholed++
		return
	}
	v := s.random().verdict(s.settings, len(datagram))
	if v.lost {
		counts.Lost++
		return
	}
	line := &s.Line
	if v.reordered {
		line = &s.reordered
		counts.Reordered++
	}
	// enqueue returns the copy that it has put in the line, or nil if there was no memory.
	enqueue := func() []byte {
		b := buffer.Alloc(s.memory, len(datagram))
		if b == nil {
			counts.OutOfMemory++
			return nil
		}
		copy(b.Bytes, datagram)
		line.push(b, now+v.delay)
		return b.Bytes
	}
	if queued := enqueue(); queued != nil && v.corrupted {
		queued[v.bit/8] ^= 1 << (v.bit % 8)
		counts.Corrupted++
	}
	if v.duplicated {
		enqueue()
		counts.Duplicated++
	}
}

// maxBatch bounds one call of Release, so that one flow cannot hold up the others.
const maxBatch = 512

type batch struct {
	buffers   [maxBatch]*buffer.Buffer
	datagrams [maxBatch][]byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// Release calls send with a batch of due datagrams. send must not keep them. Release does
// nothing if none is due. If more were due than fit a batch, [Stage.Due] is still in the past.
func (s *Stage) Release(send func(datagrams [][]byte)) {
	b, _ := batches.Get().(*batch)
	defer batches.Put(b)
	n := 0
	for now := s.clock(); n < maxBatch && s.Due() <= now; n++ {
		b.buffers[n] = s.nextLine().pop()
		b.datagrams[n] = b.buffers[n].Bytes
	}
	if n > 0 {
		send(b.datagrams[:n])
	}
	for i := range n {
		b.buffers[i].Put()
		b.buffers[i], b.datagrams[i] = nil, nil
	}
}
