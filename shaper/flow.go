package shaper

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/queue"
)

// MaxDatagram is the size of the largest datagram that a [Flow] can queue.
const MaxDatagram = buffer.DefaultSize

// smallestDatagram is the least room that a datagram takes in a queue, so that
// empty ones cannot pile up without end.
const smallestDatagram = 64

// A Sink takes the datagrams that leave a [Flow], in order and one call at a
// time. Send must not keep the slices, wait, or call Offer on the same flow.
type Sink interface{ Send(datagrams [][]byte) }

// A Flow shapes the datagrams from one sender to one receiver.
type Flow struct {
	leaf
	sink Sink
	// sending is held from taking a batch until it is sent. That keeps the
	// order, and keeps the offers from outrunning the sink.
	sending sync.Mutex
	due     *batch // paid for and not yet taken, or nil
}

// A batch is a run of datagrams on their way to a sink.
type batch struct {
	datagrams [][]byte
	copies    []*buffer.Buffer
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// OpenFlow is like [Shaper.OpenStream], for datagrams.
func (s *Shaper) OpenFlow(client Client, class *Class, sink Sink) *Flow {
	f := &Flow{sink: sink}
	s.open(&f.leaf, f, queue.Datagrams, client, class)
	return f
}

// Offer sends the datagrams that need not wait before it returns, and queues
// copies of the others. It returns how many datagrams, of this flow or another,
// were dropped as a result.
func (f *Flow) Offer(datagrams ...[]byte) (dropped int) {
	f.sending.Lock()
	defer f.sending.Unlock()

	now := f.sched.lock()
	f.recognize(now)
	stats := &f.shaper.stats
	before := stats.Overflowed + stats.OutOfMemory + stats.Abandoned
	for _, data := range datagrams {
		f.offer(now, data)
	}
	dropped = int(stats.Overflowed + stats.OutOfMemory + stats.Abandoned - before)
	f.sched.told(f)
	f.unlockAndSend(now)
	return dropped
}

func (f *Flow) offer(now time.Time, data []byte) {
	stats := &f.shaper.stats
	stats.Offered++
	if f.closed() {
		stats.Abandoned++
		return
	}
	it := item{size: len(data), data: data}
	if f.queue.Len() == 0 {
		if _, ok := f.pass(now, it.size); ok {
			f.makeDue(it)
			return
		}
	}

	f.count(it, +1)
	f.enqueue(now, it, queue.Load{Bytes: max(it.size, smallestDatagram), Packets: 1})
	// It is copied only now, because under overload it is the likeliest to go.
	if f.queue.Len() == 0 || f.queue.Newest().kept != nil {
		return
	}
	queued := f.queue.Newest()
	if it.size <= MaxDatagram {
		queued.kept = buffer.Alloc(&f.memory, it.size)
	}
	if queued.kept == nil {
		f.discard(f.queue.PopNewest().Item, &stats.OutOfMemory)
		f.left()
		return
	}
	copy(queued.kept.Bytes, data)
	queued.data = queued.kept.Bytes
}

// Hold keeps the flow's datagrams in the queue, or with false lets them go again.
func (f *Flow) Hold(held bool) {
	now := f.sched.lock()
	defer f.sched.unlock(now)
	f.held = held
	f.repause()
}

// Busy reports whether the flow holds datagrams that its sink has not yet been
// given.
func (f *Flow) Busy() bool {
	f.sched.mu.Lock()
	defer f.sched.mu.Unlock()
	return f.queue.Len() > 0 || f.due != nil
}

// Close drops what is queued, and whatever is offered later. It may be called
// more than once, and by the sink.
func (f *Flow) Close() {
	now := f.sched.lock()
	defer f.sched.unlock(now)
	if f.closed() {
		return
	}
	for f.queue.Len() > 0 {
		f.discard(f.queue.Pop().Item, &f.shaper.stats.Abandoned)
	}
	f.left()
	f.detach(now)
}

// count adds an item to the queued ones, or with a sign of -1 takes it off.
func (f *Flow) count(it item, sign int64) {
	f.shaper.stats.Queued += sign
	f.shaper.stats.QueuedBytes += sign * int64(it.size)
}

func (f *Flow) discard(it item, reason *int64) {
	*reason++
	f.count(it, -1)
	if it.kept != nil {
		it.kept.Put()
	}
}

func (f *Flow) makeDue(it item) {
	if f.due == nil {
		f.due, _ = batches.Get().(*batch)
	}
	f.shaper.stats.Passed++
	f.due.datagrams = append(f.due.datagrams, it.data)
	if it.kept != nil {
		f.due.copies = append(f.due.copies, it.kept)
	}
}

// unlockAndSend takes what is due, releases the scheduler's lock, and sends.
func (f *Flow) unlockAndSend(now time.Time) {
	due := f.due
	f.due = nil
	f.sched.unlock(now)
	if due == nil {
		return
	}
	f.sink.Send(due.datagrams)
	for _, c := range due.copies {
		c.Put()
	}
	clear(due.datagrams)
	clear(due.copies)
	due.datagrams, due.copies = due.datagrams[:0], due.copies[:0]
	batches.Put(due)
}

func (f *Flow) grant(int) {
	if f.due == nil {
		f.sched.news = append(f.sched.news, f)
	}
	it := f.queue.Pop().Item
	f.count(it, -1)
	f.makeDue(it)
}

func (f *Flow) shed() {
	f.discard(f.queue.Drop().Item, &f.shaper.stats.Overflowed)
	if f.shaper.member.link != nil {
		f.shaper.member.link.tally.usage.Overflowed++
	}
}

func (f *Flow) deliver() {
	f.sending.Lock()
	defer f.sending.Unlock()
	f.unlockAndSend(f.sched.lock())
}
