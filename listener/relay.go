package listener

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
	"github.com/weir/weir/shaper"
)

// A relay is one TCP connection: two sockets, and a direction each way. It has
// no goroutine. Its sockets, its shapers and its alarm all call Wake, which does
// what can be done without waiting.
type relay struct {
	listener *Listener
	from     netip.AddrPort
	caller   ConnInfo
	seat     seat

	mu       sync.Mutex
	up, down direction
	router   *forward.Router // the upstream, if the client sends plain HTTP to a forward proxy
	id       shaper.Client
	terms    *ResolvedPolicy
	watch    watch
	cut      ending // once a cut has struck
	closed   bool
}

// startRelay takes over both connections, even if it fails. Without an upstream, the
// client is one of plain HTTP at a forward proxy.
func (l *Listener) startRelay(p *pendingConn, upstreamConn sock.Conn) error {
	r := &relay{listener: l, from: p.origin.from, caller: p.ConnInfo, seat: p.seat}
	r.mu.Lock() // events may come before it is whole
	defer r.mu.Unlock()

	client, upstream, err := r.openStreams(p, upstreamConn)
	if err != nil {
		r.closed = true
		return err
	}
	r.up = direction{src: client, dst: upstream, listener: l, shaper: l.fixtures.Up, counters: &l.counters.up, seed: p.Seed, endAt: notSet}
	r.down = direction{src: upstream, dst: client, listener: l, shaper: l.fixtures.Down, counters: &l.counters.down, seed: ^p.Seed, endAt: notSet}
	if p.slow {
		r.down.keepWindowSmall()
	}
	if early := p.origin.early; len(early) > 0 {
		chunk := buffer.Get(len(early))
		copy(chunk.Bytes, early)
		r.up.ahead.push(chunk, 0)
	}
	r.watch = watch{progress: clock(), aborted: notSet}

	l.host.mu.Lock()
	l.relays[r] = struct{}{}
	l.host.mu.Unlock()
	l.debug("connection opened", r.from, "")
	if l.closed.Err() != nil { // too late for cutOff to have seen it
		r.close(stopped)
	} else {
		r.follow() // only now, or a refresh could have missed it
	}
	return nil
}

func (r *relay) openStreams(p *pendingConn, upstreamConn sock.Conn) (client, upstream sock.Stream, err error) {
	l := r.listener
	if upstreamConn == nil {
		options := forward.RouterOptions{
			Network: l.host.network, Dial: p.forwardDial(), Memory: routerMemory{r},
			Background: l.active.Go, Failed: l.countFailure, ResetOnFailure: p.config.ResetFailedRequests,
		}
		if client, err = l.host.network.Stream(p.client, r, nil); err != nil {
			return nil, nil, err
		}
		r.router = forward.NewRouter(options, client, r)
		return client, r.router, nil
	}

	var header []byte
	if version := p.config.SendProxyProtocol; version > 0 && !p.config.forwards() {
		if !p.origin.to.IsValid() {
			p.origin.to = p.client.Local()
		}
		header, _ = p.origin.header(version) // both addresses are valid, and of one family
	}
	if client, err = l.host.network.Stream(p.client, r, nil); err != nil {
		upstreamConn.Close(false)
		return nil, nil, err
	}
	if upstream, err = l.host.network.Stream(upstreamConn, r, client); err != nil {
		client.Close(false)
		return nil, nil, err
	}
	if header != nil {
		upstream.Write(header) // a new socket has room for it, and a failure shows as its fault
	}
	return client, upstream, nil
}

// routerMemory charges the request heads that a router holds to the relay's up direction, whose
// share of the memory does not exist yet when the router is made.
type routerMemory struct{ relay *relay }

func (m routerMemory) Reserve(n int) bool { return m.relay.up.meter.Memory().Reserve(n) }
func (m routerMemory) Release(n int)      { m.relay.up.meter.Memory().Release(n) }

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
	if r.up.state == flowing && r.up.dst.Failure() != sock.NoError {
		r.up.pump()
	}

	r.down.probeAfter(&r.up)
	r.up.probeAfter(&r.down)

	now := clock()
	if r.cutIfDue(&r.up, now) || r.cutIfDue(&r.down, now) {
		r.step()
		return
	}

	switch up, down := r.up.state, r.down.state; {
	case up == overran || down == overran:
		r.listener.reporter.notice(nil)
		r.close(overrun)
	case up == complete && down == complete && r.cut == "":
		r.close(finished)
	default:
		why, again := r.review(now, upActive || downActive)
		if why != "" {
			r.close(why)
		} else if again = min(again, r.up.next(), r.down.next(), r.up.triggers.firstTime(), r.down.triggers.firstTime()); again != notSet {
			r.up.src.Alarm().WithinPrecisely(again - clock())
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

// An ending is why a relay closed. All but the first two are resets, unless the
// terms always close.
type ending string

const (
	finished     ending = "finished"
	cutByClose   ending = "cut with a close"
	cutByReset   ending = "cut with a reset"
	outage       ending = "outage"
	peerLeft     ending = "reset by a peer"
	peerVanished ending = "a peer stopped answering"
	timedOut     ending = "idle too long"
	overrun      ending = "overran its queue"
	stopped      ending = "proxy stopped"
)

func (r *relay) close(why ending) {
	r.closed = true
	l := r.listener
	// The seat goes first, so that a client who sees the end may come again.
	l.host.mu.Lock()
	delete(l.relays, r)
	l.leaveSeat(r.seat)
	l.host.mu.Unlock()

	for _, d := range [...]*direction{&r.up, &r.down} {
		d.release()
		d.src.Close(why == finished || why == cutByClose || (why == outage || why == stopped) && r.alwaysCloses())
	}
	l.debug("connection closed", r.from, why)
	l.active.Done()
}

func (l *Listener) debug(what string, client netip.AddrPort, why ending) {
	switch log := l.log; {
	case !log.Enabled(context.Background(), slog.LevelDebug):
	case why == "":
		log.Debug(what, "client", client)
	default:
		log.Debug(what, "client", client, "reason", why)
	}
}
