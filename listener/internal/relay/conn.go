package relay

import (
	"sync"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
	"github.com/weir/weir/shaper/fault"
)

// A Conn relays one TCP connection.
type Conn struct {
	env *Env

	// mu guards all fields below, and is held across socket calls, which never block. It is
	// taken before the locks of connection tracking, of the shapers and of the counters.
	mu sync.Mutex
	Admitted
	up, down direction
	router   *forward.Router // the upstream of a plain HTTP client of a forward proxy, or nil
	style    *closeStyle
	progress progress
	cut      ending // how the connection is to end, once a cut has fired
	closed   bool
}

// Sockets are the two ends of a TCP connection that is ready to be relayed.
type Sockets struct {
	Client sock.Conn
	// Upstream is nil for a plain HTTP client of a forward proxy, which has Router instead.
	Upstream sock.Conn
	Router   forward.RouterOptions
	// SlowUp and SlowDown say that [SocketSizing] is active for that direction.
	SlowUp, SlowDown bool
	// Header is sent to the upstream first, and is neither shaped nor counted.
	Header []byte
	// Early was already read from the client, and is relayed before the rest.
	Early []byte
}

// StartConn begins to relay. It takes over the sockets even if it fails, and the slot only if it succeeds.
func StartConn(env *Env, admitted Admitted, sockets Sockets) error {
	c := &Conn{env: env, Admitted: admitted, style: styleOf(admitted.Policy)}
	c.mu.Lock() // A socket may call Wake as soon as it is registered.
	defer c.mu.Unlock()

	c.up.init(c, &env.Stats.Up, &c.Policy.Up, c.Info.Seed)
	c.down.init(c, &env.Stats.Down, &c.Policy.Down, ^c.Info.Seed)
	if err := c.register(sockets); err != nil {
		c.closed = true
		c.up.release()
		c.down.release()
		return err
	}
	c.up.readAhead.Append(sockets.Early)
	c.progress = progress{last: env.Clock(), abortedUploadSince: fault.Never}

	env.debug("connection opened", c.Source, notEnded)
	if c.Slot.Attach(c) {
		c.resolvePolicy() // The policy may have changed while the upstream was being dialed.
		c.step()
	} else {
		c.close(listenerClosed)
	}
	return nil
}

// register turns the sockets into streams that wake c.
func (c *Conn) register(s Sockets) error {
	client, err := c.env.Network.Stream(s.Client, c, nil)
	if err != nil {
		if s.Upstream != nil {
			s.Upstream.Close(false)
		}
		return err
	}
	var upstream sock.Stream
	if s.Upstream == nil {
		s.Router.Memory = c.up.shaped.Memory()
		c.router = forward.NewRouter(s.Router, client, c)
		upstream = c.router
	} else if upstream, err = c.env.Network.Stream(s.Upstream, c, client); err != nil {
		client.Close(false)
		return err
	}
	c.up.src, c.up.dst = client, upstream
	c.down.src, c.down.dst = upstream, client
	if s.SlowUp {
		c.up.keepWindowSmall()
	}
	if s.SlowDown {
		c.down.keepWindowSmall()
	}
	if s.Header != nil {
		upstream.Write(s.Header) // A new socket takes all of it, or else reports a failure later.
	}
	return nil
}

// Wake is called by the sockets, the shapers and the alarm.
func (c *Conn) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.step()
}

// Refresh applies the current policy.
func (c *Conn) Refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed && c.resolvePolicy() {
		c.step()
	}
}

// Abort closes both sockets at once.
func (c *Conn) Abort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.close(listenerClosed)
	}
}

// resolvePolicy asks the policy again, and reports whether it has applied a new answer.
// It closes the connection if the answer calls for that.
func (c *Conn) resolvePolicy() (changed bool) {
	client, resolved := c.env.Config().Policy.Resolve(c.Info)
	if resolved != nil {
		c.style = styleOf(resolved)
	}
	if resolved.MustEnd() || c.up.cannotResume(&resolved.Up) || c.down.cannotResume(&resolved.Down) {
		c.env.countCut()
		if c.up.cuts.resetStarted() || c.down.cuts.resetStarted() {
			c.close(cutWithReset)
		} else {
			c.close(outage)
		}
		return false
	}
	if c.cut != notEnded || resolved == c.Policy && client == c.Client {
		return false
	}
	c.Client, c.Policy = client, resolved
	c.up.setPolicy(&resolved.Up)
	c.down.setPolicy(&resolved.Down)
	return true
}

// step moves all the data that can move now. Then it either closes the connection, or sets
// the alarm for the next thing that no socket and no shaper will announce.
func (c *Conn) step() {
	if c.closed {
		return
	}
	upActive, downActive := c.up.pump(), c.down.pump()
	// Reading from the upstream may have found it failed, and the up direction writes there.
	if c.up.state == flowing && c.up.dst.Failure() != sock.NoError {
		c.up.pump()
	}
	c.down.probeAfterFIN(&c.up)
	c.up.probeAfterFIN(&c.down)

	now := c.env.Clock()
	if c.fireCut(&c.up, &c.down, now) || c.fireCut(&c.down, &c.up, now) {
		c.step()
		return
	}

	switch up, down := c.up.state, c.down.state; {
	case up == overrun || down == overrun:
		c.env.Stats.ShaperLoss()
		c.close(queueOverflow)
	case up == complete && down == complete && c.cut == notEnded:
		c.close(finished)
	default:
		why, next := c.checkTimeouts(now, upActive || downActive)
		next = min(next, c.up.nextDue(), c.down.nextDue(), c.up.cuts.firstTime(), c.down.cuts.firstTime())
		if why != notEnded {
			c.close(why)
		} else if next != fault.Never {
			c.up.src.Alarm().WithinPrecisely(next - c.env.Clock())
		}
	}
}
