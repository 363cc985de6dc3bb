package listener

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/weir/weir/internal/sock"
)

// A relay is one TCP connection: two sockets, and a direction each way. It has
// no goroutine. Its sockets, its shapers and its timer all call Wake, which does
// what can be done without waiting.
type relay struct {
	listener *Listener
	from     netip.AddrPort

	mu       sync.Mutex
	up, down direction
	watch    watch
	closed   bool
}

// startRelay takes over both connections, even if it fails.
func (l *Listener) startRelay(clientConn, upstreamConn *net.TCPConn) error {
	r := &relay{listener: l, from: addrPort(clientConn.RemoteAddr())}
	r.mu.Lock() // events may come before it is whole
	defer r.mu.Unlock()

	client, upstream, err := l.host.network.Streams(clientConn, upstreamConn, r)
	if err != nil {
		r.closed = true
		return err
	}
	id := l.config.ClientPrefix.Of(r.from.Addr())
	r.up = direction{src: client, dst: upstream, meter: l.config.Up.OpenStream(id, r), counters: &l.counters.up, memory: l.host.memory}
	r.down = direction{src: upstream, dst: client, meter: l.config.Down.OpenStream(id, r), counters: &l.counters.down, memory: l.host.memory}
	r.watch.progress = time.Now()

	l.host.mu.Lock()
	l.relays[r] = struct{}{}
	l.host.mu.Unlock()
	l.debug("connection opened", r.from, "")
	if l.closed.Err() != nil { // too late for cutOff to have seen it
		r.close(stopped)
	} else {
		r.step()
	}
	return nil
}

// Wake moves what can be moved, and ends the relay if its time has come.
func (r *relay) Wake() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.step()
	}
}

func (r *relay) step() {
	upActive, downActive := r.up.pump(), r.down.pump()
	// A fault that one direction runs into ends the other, which writes there.
	// Down has just seen what up found; this is the reverse.
	if r.up.state == flowing && r.up.dst.Fault() != sock.Sound {
		r.up.pump()
	}

	switch up, down := r.up.state, r.down.state; {
	case up == overran || down == overran:
		r.listener.reporter.notice(nil)
		r.close(overrun)
	case up == complete && down == complete:
		r.close(finished)
	default:
		if why := r.review(time.Now(), upActive || downActive); why != "" {
			r.close(why)
		}
	}
}

// abort resets both sides at once.
func (r *relay) abort() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.close(stopped)
	}
}

// An ending is why a relay closed. All but finished are resets.
type ending string

const (
	finished ending = "finished"
	peerLeft ending = "reset by a peer"
	timedOut ending = "idle too long"
	overrun  ending = "overran its queue"
	stopped  ending = "proxy stopped"
)

func (r *relay) close(why ending) {
	r.closed = true
	r.watch.stop()
	l := r.listener
	// The seat goes first, so that a client who sees the end may come again.
	l.host.mu.Lock()
	delete(l.relays, r)
	l.leaveSeat(tcpSeat)
	l.host.mu.Unlock()

	for _, d := range [...]*direction{&r.up, &r.down} {
		d.release()
		d.src.Close(why == finished)
	}
	l.debug("connection closed", r.from, why)
	l.active.Done()
}

func (l *Listener) debug(what string, client netip.AddrPort, why ending) {
	if log := l.config.Log; !log.Enabled(context.Background(), slog.LevelDebug) {
		return
	} else if why == "" {
		log.Debug(what, "client", client)
	} else {
		log.Debug(what, "client", client, "reason", why)
	}
}
