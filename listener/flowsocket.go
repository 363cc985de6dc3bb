package listener

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
)

const (
	// maxEarly bounds the datagrams that a flow holds while it has no socket.
	maxEarly = 4096
	// maxQuestion is the largest first datagram that is kept for the next upstream.
	maxQuestion = 4096
)

// dial gives the flow a socket to u, after wait. It returns without waiting.
func (f *flow) dial(u *upstream, wait time.Duration) {
	l := f.listener
	if u.literal.IsValid() && wait == 0 {
		f.connect(u)
		return
	}
	f.dialing.Add(1)
	l.active.Go(func() {
		defer f.dialing.Add(-1)
		select {
		case <-time.After(wait):
			f.connect(u)
		case <-l.closed.Done():
		}
	})
}

func (f *flow) connect(u *upstream) {
	l := f.listener
	var socket sock.Packets
	to, err := l.upstream.lookUpUDP(l.closed, u)
	if err == nil && l.upstream.own.Receives(to) {
		err = ErrLoop
	}
	if err == nil {
		socket, err = l.host.network.Dial(unmapped(to))
	}
	if err == nil {
		err = f.adopt(backDoor{f, socket, u})
	}
	if err == nil {
		return
	}
	if next := f.moveOn(u); next != nil && socket == nil {
		l.reporter.notice(err)
		f.dial(next, 0)
	} else {
		l.failedToConnect(err)
		f.end()
	}
}

// moveOn notes that u has failed, and returns the upstream to try next, or nil.
func (f *flow) moveOn(u *upstream) *upstream {
	if f.listener.closed.Err() != nil {
		return nil
	}
	u.fail(&u.udp)
	if next, fit := f.listener.upstream.pickUDP(f.seat.tenant.id); fit {
		return next
	}
	return nil
}

// adopt starts using a socket, beginning with the datagrams that came early.
func (f *flow) adopt(door backDoor) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		door.socket.Close()
		return nil
	}
	f.socket = door.socket
	if f.question != nil {
		f.socket.Send(sock.Peer{}, [][]byte{f.question.Bytes}) // it has been counted
	}
	early := make([][]byte, len(f.early))
	for i, b := range f.early {
		early[i] = b.Bytes
	}
	f.sendUp(early)
	f.releaseEarly()
	return f.socket.Start(door)
}

func (f *flow) releaseEarly() {
	for _, b := range f.early {
		b.Put()
	}
	f.listener.counters.up.early.Add(-int64(len(f.early)))
	f.early = nil
}

// sendUp writes to the socket. While a flow on a ring has sent just one datagram,
// a refusal can only be of that one, so it is kept to be sent on.
func (f *flow) sendUp(datagrams [][]byte) {
	if len(datagrams) == 0 {
		return
	}
	l := f.listener
	f.forgetQuestion()
	if !f.sent && len(datagrams) == 1 && len(datagrams[0]) <= maxQuestion && len(l.upstream.all) > 1 {
		if f.question = buffer.Hold(l.host.memory, len(datagrams[0])); f.question != nil {
			copy(f.question.Bytes, datagrams[0])
		}
	}
	f.sent = true
	l.send(&l.counters.up, f.socket, sock.Peer{}, datagrams)
}

func (f *flow) forgetQuestion() {
	if f.question != nil {
		f.question.Put()
		f.question = nil
	}
}

// toUpstream is the outlet of a flow's up direction.
type toUpstream struct{ *flow }

func (f toUpstream) written(int) {
	f.listener.host.mu.Lock()
	defer f.listener.host.mu.Unlock()
	f.touch() // its replies are yet to come, however long it was held
}

func (f toUpstream) write(datagrams [][]byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.socket != nil:
		f.sendUp(datagrams)
	case f.ended:
		f.listener.drop(&f.listener.counters.up, FlowEnded, len(datagrams))
	default:
		f.keepEarly(datagrams)
	}
}

func (f *flow) keepEarly(datagrams [][]byte) {
	l, up := f.listener, &f.listener.counters.up
	for _, d := range datagrams {
		if len(f.early) == maxEarly {
			l.drop(up, Undeliverable, 1)
		} else if b := buffer.Hold(&f.upWire.memory, len(d)); b == nil {
			l.drop(up, OutOfMemory, 1)
		} else {
			copy(b.Bytes, d)
			f.early = append(f.early, b)
			up.early.Add(1)
		}
	}
}

// backDoor receives what an upstream sends to a flow's socket.
type backDoor struct {
	*flow
	socket   sock.Packets
	upstream *upstream
}

func (d backDoor) Receive(_ sock.Peer, datagrams [][]byte) {
	if !d.answered.Load() && !d.answered.Swap(true) {
		d.mu.Lock()
		d.forgetQuestion()
		d.mu.Unlock()
	}
	d.listener.offer(d.down, datagrams)
}

func (d backDoor) Missed(n int) { d.listener.drop(&d.listener.counters.down, Kernel, n) }

// Refused moves the flow on round the ring, if there is somewhere to go.
func (d backDoor) Refused(err error) {
	d.listener.reporter.notice(fmt.Errorf("udp %s: %w", d.upstream.address, err))
	if !sock.Unreachable(err) {
		return
	}
	next := d.moveOn(d.upstream)
	d.mu.Lock()
	moves := next != nil && d.flow.socket == d.socket
	if moves {
		d.socket.Close()
		d.flow.socket = nil
		d.listener.active.Add(1) // the flow may end before it has dialed
		defer d.listener.active.Done()
	}
	d.mu.Unlock()
	if moves {
		d.dial(next, 0)
	}
}
