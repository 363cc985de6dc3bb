package relay

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/policy"
	"github.com/weir/weir/listener/internal/stats"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// An output is where one direction of a flow ends.
type output interface {
	// write sends datagrams. The direction's lock is held.
	write(datagrams [][]byte)
	// track tells connection tracking of traffic, without the direction's lock. shaped is
	// how many datagrams have just left the shaper, whatever then happened to them.
	track(shaped int)
}

// A flowDirection passes one direction of a UDP flow through the shaper and the impairment stage.
type flowDirection struct {
	env     *Env
	out     output
	stats   *stats.Direction
	shaped  *shaper.Flow
	policy  atomic.Pointer[policy.Direction]
	delayed atomic.Int64 // a copy of stage.Len, which can be read without mu

	mu     sync.Mutex
	stage  fault.Stage
	alarm  sock.Alarm // nil until a datagram is delayed
	closed bool
}

func (d *flowDirection) init(f *Flow, out output, counters *stats.Direction, p *policy.Direction, seed uint64) {
	d.env, d.out, d.stats = f.env, out, counters
	d.policy.Store(p)
	d.shaped = counters.Shaper.OpenFlow(f.Client, p.Class, d)
	d.stage = fault.NewStage(&p.Faults, seed, f.env.Clock, d.shaped.Memory())
}

// offer gives datagrams to the shaper, which calls Send for each of them that it lets through.
func (d *flowDirection) offer(datagrams [][]byte) {
	if dropped := d.shaped.Offer(datagrams...); dropped > 0 {
		d.env.Stats.ShaperLoss()
	}
}

// Send takes the datagrams that leave the shaper.
func (d *flowDirection) Send(datagrams [][]byte) {
	d.mu.Lock()
	switch {
	case d.closed:
		d.stats.Drop(stats.FlowEnded, len(datagrams))
	case d.stage.PassesDatagrams():
		d.out.write(datagrams)
	default:
		d.countImpairments(d.stage.AddDatagrams(datagrams))
		d.releaseDue()
	}
	d.mu.Unlock()
	d.out.track(len(datagrams))
}

// Wake is called by the alarm.
func (d *flowDirection) Wake() {
	d.mu.Lock()
	d.releaseDue()
	d.mu.Unlock()
	d.out.track(0)
}

// releaseDue sends the delayed datagrams that are due, and sets the alarm for the rest. It needs d.mu.
func (d *flowDirection) releaseDue() {
	d.stage.Release(d.out.write)
	d.countDelayed()
	if d.stage.Len() == 0 {
		return
	}
	if d.alarm == nil {
		d.alarm = d.env.Network.NewAlarm(d)
	}
	d.alarm.WithinPrecisely(d.stage.Due() - d.env.Clock())
}

// transmit writes datagrams to a socket, and counts them.
func (d *flowDirection) transmit(socket sock.PacketConn, to sock.Peer, datagrams [][]byte) {
	sentBytes, sent := d.stats.Write(d.policy.Load().Counters, func() (int, int) {
		s := socket.Send(to, datagrams)
		return s.Bytes, s.Datagrams
	})
	if sent == len(datagrams) {
		return
	}
	d.stats.Drop(stats.Undeliverable, len(datagrams)-sent)
	lostBytes := -sentBytes
	for _, datagram := range datagrams {
		lostBytes += len(datagram)
	}
	d.shaped.CountImpaired(lostBytes, 0)
}

func (d *flowDirection) countImpairments(c fault.Counts) {
	if c == (fault.Counts{}) {
		return
	}
	d.stats.Count(func(t *stats.Traffic) {
		t.Duplicated += int64(c.Duplicated)
		t.Reordered += int64(c.Reordered)
		t.Corrupted += int64(c.Corrupted)
	})
	d.stats.Drop(stats.Outage, c.Blackholed)
	d.stats.Drop(stats.Lost, c.Lost)
	d.stats.Drop(stats.OutOfMemory, c.OutOfMemory)
	d.shaped.CountImpaired(c.DiscardedBytes, c.DuplicatedBytes)
}

// countDelayed brings the counts of delayed datagrams up to date with the stage. It needs d.mu.
func (d *flowDirection) countDelayed() {
	now := int64(d.stage.Len())
	if before := d.delayed.Swap(now); before != now {
		d.stats.Count(func(t *stats.Traffic) { t.Delayed += now - before })
	}
}

func (d *flowDirection) busy() bool { return d.shaped.Busy() || d.delayed.Load() > 0 }

func (d *flowDirection) setPolicy(client shaper.Client, p *policy.Direction) {
	d.mu.Lock()
	d.policy.Store(p)
	d.stage.Set(&p.Faults)
	if d.stage.Len() > 0 { // A shorter delay may have made them due sooner.
		d.alarm.Within(d.stage.Due() - d.env.Clock())
	}
	d.mu.Unlock()
	d.shaped.Assign(client, p.Class)
}

// close drops all that the direction holds, and all that it is given later.
func (d *flowDirection) close() {
	d.shaped.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.stats.Drop(stats.FlowEnded, d.stage.Len())
	d.stage.Clear()
	d.countDelayed()
	if d.alarm != nil {
		d.alarm.Stop()
	}
}
