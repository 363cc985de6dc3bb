package shaper

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/minheap"
	"github.com/weir/weir/queue"
)

const ms = time.Millisecond

// A sim runs a shaper on simulated time, in one goroutine. Its timers can be late,
// which the timers of testing/synctest cannot.
type sim struct {
	*Shaper
	memory     *queue.Memory
	now        time.Duration
	events     minheap.Heap[func()]
	late       func() time.Duration
	dispatches int
}

func newSim(settings Settings) *sim {
	s := &sim{memory: queue.NewMemory(DefaultMemory), late: func() time.Duration { return 0 }}
	sched := NewScheduler(s.memory, func(w Waker) Alarm {
		t := &simTimer{sim: s}
		t.event.Value = func() {
			s.dispatches++
			w.Wake()
		}
		return t
	})
	sched.epoch = time.Unix(1e9, 0)
	sched.now = func() time.Time { return sched.epoch.Add(s.now) }
	sched.spawn = func(f func()) { s.after(0, f) }
	s.Shaper = sched.New(settings)
	return s
}

func (s *sim) limitMemory(n int64) {
	s.memory = queue.NewMemory(n)
	s.sched.memory = s.memory
}

// runLate makes timers up to 1 ms late, and one in fifty up to 40 ms.
func (s *sim) runLate(seed uint64) *sim {
	random := rand.New(rand.NewPCG(seed, 0))
	s.late = func() time.Duration {
		if random.IntN(50) == 0 {
			return time.Duration(random.Int64N(int64(40 * ms)))
		}
		return time.Duration(random.Int64N(int64(ms)))
	}
	return s
}

type simTimer struct {
	sim   *sim
	event minheap.Slot[func()]
}

func (t *simTimer) Within(d time.Duration) {
	t.sim.events.Put(&t.event, int64(t.sim.now+max(0, d)+t.sim.late()))
}

func (s *sim) after(d time.Duration, f func()) {
	s.events.Put(&minheap.Slot[func()]{Value: f}, int64(s.now+d))
}

// every calls f now, and then at intervals of pause until length has passed.
func (s *sim) every(pause, length time.Duration, f func()) {
	f()
	if length > pause {
		s.after(pause, func() { s.every(pause, length-pause, f) })
	}
}

func (s *sim) run(d time.Duration) {
	end := s.now + d
	for e := s.events.Min(); e != nil && e.Key() <= int64(end); e = s.events.Min() {
		s.events.Remove(e)
		s.now = time.Duration(e.Key())
		e.Value()
	}
	s.now = end
}

func clientNumber(n int) Client {
	return Client{Group: strconv.Itoa(n)}
}

// A sendLog records how many bytes were sent, and when.
type sendLog []sendRecord

type sendRecord struct {
	at    time.Duration
	bytes int
}

func (l sendLog) between(from, to time.Duration) (bytes int) {
	for _, p := range l {
		if p.at >= from && p.at < to {
			bytes += p.bytes
		}
	}
	return bytes
}

// rate returns the mean rate between the first record after from and the last record.
func (l sendLog) rate(from time.Duration) Rate {
	for len(l) > 1 && l[0].at < from {
		l = l[1:]
	}
	if len(l) < 2 {
		return 0
	}
	first, last := l[0].at, l[len(l)-1].at
	return Rate(float64(l.between(first+1, last+1)) / (last - first).Seconds())
}

// A writer drives a stream as a relay does: it claims, writes, and claims again.
type writer struct {
	sim       *sim
	stream    *Stream
	left      int // the bytes still to send
	chunk     int // the largest claim
	writing   bool
	stalled   bool
	err       error
	sent      sendLog
	extraLogs []*sendLog
}

const endless = math.MaxInt

func (s *sim) writer(client int, extraLogs ...*sendLog) *writer {
	w := &writer{sim: s, chunk: 8 << 20, extraLogs: extraLogs}
	w.stream = s.OpenStream(clientNumber(client), nil, w)
	return w
}

func (w *writer) send(n int) *writer {
	w.left += n
	w.Wake()
	return w
}

func (w *writer) Wake() {
	if w.writing || w.stalled || w.left == 0 {
		return
	}
	var n int
	if n, w.err = w.stream.Claim(min(w.left, w.chunk)); n == 0 {
		return
	}
	w.left -= n
	for _, l := range append(w.extraLogs, &w.sent) {
		*l = append(*l, sendRecord{w.sim.now, n})
	}
	// A write takes 5 µs, and goes at 40 Gbit/s.
	w.writing = true
	w.sim.after(5*time.Microsecond+time.Duration(n/5), func() {
		w.writing = false
		w.Wake()
	})
}

// A sender drives a flow with numbered datagrams.
type sender struct {
	sim       *sim
	flow      *Flow
	offered   []time.Duration
	received  []int // the number of each datagram that arrived
	waits     []time.Duration
	sent      sendLog
	extraLogs []*sendLog
	scratch   []byte
}

func (s *sim) sender(client int, extraLogs ...*sendLog) *sender {
	d := &sender{sim: s, extraLogs: extraLogs, scratch: make([]byte, maxDatagram)}
	d.flow = s.OpenFlow(clientNumber(client), nil, d)
	return d
}

// offer sends count datagrams, whose size must be at least 4 bytes. It reuses one buffer, so
// a flow that fails to copy a queued datagram delivers the wrong number.
func (d *sender) offer(count, size int) {
	for range count {
		binary.BigEndian.PutUint32(d.scratch, uint32(len(d.offered)))
		d.offered = append(d.offered, d.sim.now)
		d.flow.Offer(d.scratch[:size])
	}
}

func (d *sender) flood(perSecond, size int, length time.Duration) *sender {
	d.sim.every(time.Second/time.Duration(perSecond), length, func() { d.offer(1, size) })
	return d
}

func (d *sender) Send(datagrams [][]byte) {
	for _, data := range datagrams {
		number := int(binary.BigEndian.Uint32(data))
		d.received = append(d.received, number)
		d.waits = append(d.waits, d.sim.now-d.offered[number])
		for _, l := range append(d.extraLogs, &d.sent) {
			*l = append(*l, sendRecord{d.sim.now, len(data)})
		}
	}
}

func near[T ~int | ~int64 | ~float64](t *testing.T, what string, got, want T, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)/float64(want)-1) <= tolerance) {
		t.Errorf("%s is %v, want %v within %g%%", what, got, want, 100*tolerance)
	}
}
