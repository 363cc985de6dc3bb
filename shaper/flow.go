package shaper

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/queue"
)

// maxDatagram is the size of the largest datagram that a [Flow] can queue.
const maxDatagram = buffer.DefaultSize

// minDatagramLoad is the least queue space that a datagram takes, in bytes. It bounds the
// number of empty datagrams in a queue.
const minDatagramLoad = 64

// A Sink receives the datagrams that leave a [Flow], in order. Calls to Send never overlap.
// Send must not retain the slices, block, or call Offer on the same flow.
type Sink interface{ Send(datagrams [][]byte) }

// A Flow shapes the datagrams from one sender to one receiver.
type Flow struct {
	leaf
	sink Sink
	// sendMu is held from taking the outgoing batch until the sink has returned. That keeps
	// the datagrams in order, and keeps Offer from running faster than the sink. sendMu is
	// locked before the scheduler's lock.
	sendMu   sync.Mutex
	outgoing *batch // the datagrams that have been charged but not yet sent, or nil
}

// A batch holds the datagrams for one call to [Sink.Send].
type batch struct {
	datagrams [][]byte
	buffers   []*buffer.Buffer // to be freed after the call
}

var batchPool = sync.Pool{New: func() any { return new(batch) }}

// OpenFlow is like [Shaper.OpenStream], but for datagrams.
func (s *Shaper) OpenFlow(client Client, class *Class, sink Sink) *Flow {
	f := &Flow{sink: sink}
	f.open(s, f, queue.Datagrams, client, class)
	return f
}

// Offer submits datagrams to the flow. The datagrams that need not wait reach the sink
// before Offer returns, and the others are copied into the queue, which takes none above
// 64 KiB. Offer returns how many of the shaper's datagrams were dropped as a result, from
// this flow or from another.
func (f *Flow) Offer(datagrams ...[]byte) (dropped int) {
	f.sendMu.Lock()
	defer f.sendMu.Unlock()

	now := f.sched.lock()
	f.leaveOverflowIfDue(now)
	stats := &f.shaper.counters.stats
	before := stats.dropped()
	for _, data := range datagrams {
		f.offer(now, data)
	}
	dropped = int(stats.dropped() - before)
	f.sched.skipNotify(f)
	f.unlockAndSend(now)
	return dropped
}

func (f *Flow) offer(now time.Time, data []byte) {
	stats := &f.shaper.counters.stats
	stats.Offered++
	if f.closed() {
		stats.Abandoned++
		return
	}
	it := item{size: len(data), data: data}
	if f.queue.Len() == 0 {
		if _, ok := f.tryPass(now, it.size); ok {
			f.addOutgoing(it)
			return
		}
	}

	stats.QueuedBytes += int64(it.size)
	f.enqueue(now, it, queue.Load{Bytes: max(it.size, minDatagramLoad), Packets: 1})
	// The datagram is copied only if it is still queued. Under overload, enqueue usually
	// drops the new datagram, and an earlier copy would be wasted.
	if f.queue.Len() == 0 || f.queue.Newest().buffer != nil {
		return
	}
	queued := f.queue.Newest()
	if it.size <= maxDatagram {
		queued.buffer = buffer.Alloc(&f.memory, it.size)
	}
	if queued.buffer == nil {
		stats.OutOfMemory++
		f.discard(f.queue.PopNewest())
		f.afterRemoval()
		return
	}
	copy(queued.buffer.Bytes, data)
	queued.data = queued.buffer.Bytes
}

// Hold pauses the flow if held is true, so that its datagrams stay in the queue. It
// resumes the flow if held is false.
func (f *Flow) Hold(held bool) {
	now := f.sched.lock()
	defer f.sched.unlock(now)
	f.held = held
	f.updatePause()
}

// Busy reports whether the flow holds datagrams that have not yet been passed to its sink.
func (f *Flow) Busy() bool {
	f.sched.mu.Lock()
	defer f.sched.mu.Unlock()
	return f.queue.Len() > 0 || f.outgoing != nil
}

// Close drops the queued datagrams, and any that are offered later. It may be called more
// than once, and from within [Sink.Send].
func (f *Flow) Close() {
	now := f.sched.lock()
	defer f.sched.unlock(now)
	if f.closed() {
		return
	}
	for f.queue.Len() > 0 {
		f.shaper.counters.stats.Abandoned++
		f.discard(f.queue.Pop())
	}
	f.afterRemoval()
	f.close(now)
}

// discard frees a datagram that has been taken out of the queue and will not be sent.
func (f *Flow) discard(it item) {
	f.shaper.counters.stats.QueuedBytes -= int64(it.size)
	if it.buffer != nil {
		it.buffer.Put()
	}
}

// addOutgoing appends a datagram that has been charged to the outgoing batch.
func (f *Flow) addOutgoing(it item) {
	if f.outgoing == nil {
		f.outgoing, _ = batchPool.Get().(*batch)
	}
	f.shaper.counters.stats.Passed++
	f.outgoing.datagrams = append(f.outgoing.datagrams, it.data)
	if it.buffer != nil {
		f.outgoing.buffers = append(f.outgoing.buffers, it.buffer)
	}
}

// unlockAndSend takes the outgoing batch, unlocks the scheduler, and passes the batch to
// the sink. The caller must hold sendMu.
func (f *Flow) unlockAndSend(now time.Time) {
	out := f.outgoing
	f.outgoing = nil
	f.sched.unlock(now)
	if out == nil {
		return
	}
	f.sink.Send(out.datagrams)
	for _, b := range out.buffers {
		b.Put()
	}
	clear(out.datagrams)
	clear(out.buffers)
	out.datagrams, out.buffers = out.datagrams[:0], out.buffers[:0]
	batchPool.Put(out)
}

func (f *Flow) grant(int) {
	if f.outgoing == nil {
		f.sched.ready = append(f.sched.ready, f)
	}
	it := f.queue.Pop()
	f.shaper.counters.stats.QueuedBytes -= int64(it.size)
	f.addOutgoing(it)
}

func (f *Flow) overflowed(it item) {
	f.discard(it)
	f.afterRemoval()
	for n := &f.shaper.node; n != nil; n = n.parent {
		n.counters.stats.Overflowed++
	}
}

func (f *Flow) notify() {
	f.sendMu.Lock()
	defer f.sendMu.Unlock()
	f.unlockAndSend(f.sched.lock())
}
