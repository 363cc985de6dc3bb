package listener

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// maxFlush is the most delayed datagrams that go before other flows have a turn.
const maxFlush = 512

// An outlet is where a wire ends.
type outlet interface {
	// write sends datagrams.
	write(datagrams [][]byte)
	// written follows, without the wire's lock. n datagrams have just entered the
	// wire, whatever became of them.
	written(n int)
}

// A wire is one direction of a flow, after its shaper: where datagrams are
// delayed, lost, doubled, reordered and corrupted.
type wire struct {
	listener *Listener
	counters *traffic
	out      outlet
	seed     uint64
	course   atomic.Pointer[DirectionPolicy]
	held     atomic.Int64 // datagrams in the lines
	flow     *shaper.Flow // that feeds it

	mu sync.Mutex
	// A reordered datagram has a line apart, where others can pass it.
	inOrder, reordered queue.Line[*buffer.Buffer]
	dice               *fault.Dice // made when first needed, as is the alarm
	alarm              sock.Alarm
	closed             bool
}

// Send takes datagrams from the shaper.
func (w *wire) Send(datagrams [][]byte) {
	w.mu.Lock()
	// Loaded any sooner, a delay that follow has just cut short could still hold up the line.
	n, faults := len(datagrams), &w.course.Load().Faults
	switch {
	case w.closed:
		w.listener.drop(w.counters, FlowEnded, n)
	case faults.State == fault.Blackhole:
		w.listener.drop(w.counters, Outage, n)
		w.flow.CountImpaired(totalSize(datagrams), 0)
	case !faults.Alters() && w.held.Load() == 0:
		w.out.write(datagrams)
	default:
		now, discarded, duplicated := clock(), 0, 0
		for _, d := range datagrams {
			if copies := w.impair(faults, now, d); copies == 0 {
				discarded += len(d)
			} else {
				duplicated += (copies - 1) * len(d)
			}
		}
		if discarded+duplicated > 0 {
			w.flow.CountImpaired(discarded, duplicated)
		}
		w.flush(now)
	}
	w.mu.Unlock()
	w.out.written(n)
}

func totalSize(datagrams [][]byte) (size int) {
	for _, d := range datagrams {
		size += len(d)
	}
	return size
}

// impair returns how many copies of a datagram it has put in a line.
func (w *wire) impair(faults *fault.Settings, now instant, datagram []byte) (copies int) {
	if w.dice == nil {
		w.dice, w.alarm = fault.NewDice(w.seed), w.listener.host.network.NewAlarm(w)
	}
	fate := w.dice.Datagram(faults, len(datagram))
	if fate.Lost {
		w.listener.drop(w.counters, Lost, 1)
		return 0
	}
	before := w.held.Load()
	line, due := &w.inOrder, now+fate.Delay
	if fate.Reordered {
		line = &w.reordered
		w.counters.reordered.Add(1)
	}
	if first := w.hold(line, datagram, due); first != nil && fate.Corrupted {
		first[fate.Bit/8] ^= 1 << (fate.Bit % 8)
		w.counters.corrupted.Add(1)
	}
	if fate.Duplicated {
		w.counters.duplicated.Add(1)
		w.hold(line, datagram, due)
	}
	return int(w.held.Load() - before)
}

// hold puts a copy of datagram in a line and returns it, or drops it.
func (w *wire) hold(line *queue.Line[*buffer.Buffer], datagram []byte, due instant) []byte {
	b := buffer.Alloc(w.flow.Memory(), len(datagram))
	if b == nil {
		w.listener.drop(w.counters, OutOfMemory, 1)
		return nil
	}
	copy(b.Bytes, datagram)
	line.Push(b, int64(due))
	w.count(1)
	return b.Bytes
}

func (w *wire) count(n int) {
	w.held.Add(int64(n))
	w.counters.delayed.Add(int64(n))
}

// follow puts a new course in force.
func (w *wire) follow(course *DirectionPolicy) {
	before := w.course.Swap(course)
	if !course.Faults.Hastens(&before.Faults) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	latest := clock() + course.Faults.LongestDelay()
	w.inOrder.Hasten(int64(latest))
	w.reordered.Hasten(int64(latest + course.Faults.ReorderedBy()))
	if w.sooner().Len() > 0 {
		w.alarm.Within(instant(w.sooner().Due()) - clock())
	}
}

// transmit writes to the socket at the wire's end.
func (w *wire) transmit(socket sock.PacketConn, to sock.Peer, datagrams [][]byte) {
	w.counters.writing.RLock()
	sent := socket.Send(to, datagrams)
	w.counters.delivered(w.course.Load(), sent.Bytes)
	w.counters.datagrams.Add(int64(sent.Datagrams))
	w.counters.writing.RUnlock()
	if failed := len(datagrams) - sent.Datagrams; failed > 0 {
		w.listener.drop(w.counters, Undeliverable, failed)
		w.flow.CountImpaired(totalSize(datagrams)-sent.Bytes, 0)
	}
}

// Wake sends what has become due.
func (w *wire) Wake() {
	w.mu.Lock()
	w.flush(clock())
	w.mu.Unlock()
	w.out.written(0)
}

type flushBatch struct {
	buffers   [maxFlush]*buffer.Buffer
	datagrams [maxFlush][]byte
}

var flushBatches = sync.Pool{New: func() any { return new(flushBatch) }}

// flush sends what is due, and sets the alarm for the rest.
func (w *wire) flush(now instant) {
	n := 0
	batch, _ := flushBatches.Get().(*flushBatch)
	defer flushBatches.Put(batch)
	for ; n < maxFlush && instant(w.sooner().Due()) <= now; n++ {
		batch.buffers[n] = w.sooner().Pop()
		batch.datagrams[n] = batch.buffers[n].Bytes
	}
	if n > 0 {
		w.out.write(batch.datagrams[:n])
		w.count(-n)
	}
	for i, b := range batch.buffers[:n] {
		b.Put()
		batch.buffers[i], batch.datagrams[i] = nil, nil
	}
	if line := w.sooner(); line.Len() > 0 {
		w.alarm.WithinPrecisely(instant(line.Due()) - clock())
	}
}

func (w *wire) sooner() *queue.Line[*buffer.Buffer] {
	if w.reordered.Due() < w.inOrder.Due() {
		return &w.reordered
	}
	return &w.inOrder
}

// close drops what is in the lines, and whatever is sent later.
func (w *wire) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	n := 0
	for ; w.sooner().Len() > 0; n++ {
		w.sooner().Pop().Put()
	}
	w.count(-n)
	w.listener.drop(w.counters, FlowEnded, n)
	if w.alarm != nil {
		w.alarm.Stop()
	}
}
