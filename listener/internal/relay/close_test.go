package relay

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/listener/internal/policy"
	"github.com/weir/weir/listener/internal/stats"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// A fakeStream is one peer of a relay. It is its own connection and its own alarm.
type fakeStream struct {
	sock.Conn // The relay calls none of its methods.
	rig       *rig

	unread  string // sent by the peer
	ended   bool
	failure sock.Failure

	stuck   bool // the peer takes no more
	unacked int
	// got is what the peer has received: data, then " FIN" for a half-close, then " close" or " reset".
	got    string
	window int
}

func (s *fakeStream) Pending() (int, bool)               { return len(s.unread), s.ended && s.unread == "" }
func (s *fakeStream) Peek(p []byte) int                  { return copy(p, s.unread) }
func (s *fakeStream) Discard(n int)                      { s.unread = s.unread[n:] }
func (s *fakeStream) Forward(dst sock.Stream, n int) int { return sock.Copy(dst, s, n) }
func (s *fakeStream) Writable() bool                     { return !s.stuck && s.failure == sock.NoError }
func (s *fakeStream) Write(p []byte) int                 { s.got += string(p); return len(p) }
func (s *fakeStream) CloseWrite()                        { s.got += " FIN" }
func (s *fakeStream) Failure() sock.Failure              { return s.failure }
func (s *fakeStream) Unacked() int                       { return s.unacked }
func (s *fakeStream) LimitWindow(window int)             { s.window = window }
func (*fakeStream) RoundTrip() time.Duration             { return 80 * time.Millisecond }
func (*fakeStream) PauseReadEvents()                     {}
func (s *fakeStream) Yield()                             { s.Within(0) }
func (s *fakeStream) Alarm() sock.Alarm                  { return s }
func (s *fakeStream) Within(wait time.Duration)          { s.rig.alarm = min(s.rig.alarm, s.rig.now+wait) }
func (s *fakeStream) WithinPrecisely(wait time.Duration) { s.Within(wait) }
func (*fakeStream) Stop()                                {}

func (s *fakeStream) Close(clean bool) {
	s.got += map[bool]string{true: " close", false: " reset"}[clean]
}

type fakeNetwork struct{ sock.Network }

func (fakeNetwork) Stream(c sock.Conn, _ sock.Waker, _ sock.Stream) (sock.Stream, error) {
	return c.(*fakeStream), nil
}

// A rig is one relay between two fake peers, on simulated time.
type rig struct {
	client, server *fakeStream
	conn           *Conn
	config         Config
	policy         *policy.Resolved
	now, alarm     time.Duration
}

func (r *rig) Resolve(policy.ConnInfo) (shaper.Client, *policy.Resolved) {
	return shaper.Client{}, r.policy
}
func (*rig) Refusing() bool { return false }

func newRig(t *testing.T, up, down fault.Settings, idle time.Duration) *rig {
	t.Helper()
	r := &rig{alarm: fault.Never, policy: &policy.Resolved{Up: policy.Direction{Faults: up}, Down: policy.Direction{Faults: down}}}
	r.client, r.server, r.config = &fakeStream{rig: r}, &fakeStream{rig: r}, Config{Policy: r, IdleTimeout: idle}
	log := slog.New(slog.DiscardHandler)
	env := &Env{
		Network: fakeNetwork{}, Log: log, Timeouts: DefaultTimeouts,
		Stats:  stats.NewRecorder(shaper.New(shaper.Settings{}), shaper.New(shaper.Settings{}), log),
		Clock:  func() time.Duration { return r.now },
		Config: func() *Config { return &r.config },
	}
	table := conntrack.NewBudget(100, 100).NewTable(env.Stats, &env.Tasks)
	slot, _ := table.Acquire(conntrack.TCP, shaper.Client{}, 0)
	if err := StartConn(env, Admitted{Slot: slot, Policy: r.policy}, Sockets{Client: r.client, Upstream: r.server}); err != nil {
		t.Fatal(err)
	}
	r.conn = table.Conns()[0].(*Conn)
	t.Cleanup(func() {
		if open, _ := table.Len(); (open == 0) != r.conn.closed {
			t.Errorf("closed is %t, and %d slots are taken", r.conn.closed, open)
		}
	})
	return r
}

// A step is one event in a scenario.
type step func(*rig)

func client(r *rig) *fakeStream { return r.client }
func server(r *rig) *fakeStream { return r.server }

type peer func(*rig) *fakeStream

func sends(p peer, data string) step { return func(r *rig) { p(r).unread += data } }
func closes(p peer) step             { return func(r *rig) { p(r).ended = true } }
func stopsReading(p peer) step       { return func(r *rig) { p(r).stuck = true } }
func readsAgain(p peer) step         { return func(r *rig) { p(r).stuck = false } }
func owesAcks(p peer, n int) step    { return func(r *rig) { p(r).unacked = n } }

// fails has a peer send its last data, and then fail, with no wake-up in between.
func fails(p peer, data string, how sock.Failure) step {
	return func(r *rig) { p(r).unread, p(r).ended, p(r).failure = p(r).unread+data, true, how }
}

func changes(up, down fault.Settings) step {
	return func(r *rig) {
		r.policy = &policy.Resolved{Up: policy.Direction{Faults: up}, Down: policy.Direction{Faults: down}}
		r.conn.Refresh()
	}
}

// waits moves the clock on. Only the alarm wakes the relay meanwhile.
func waits(d time.Duration) step {
	return func(r *rig) {
		end := r.now + d
		for r.alarm <= end {
			r.now, r.alarm = max(r.now, r.alarm), fault.Never
			r.conn.Wake()
		}
		r.now = end
	}
}

func TestHowAConnectionEnds(t *testing.T) {
	type faults = fault.Settings
	const second = time.Second
	var (
		none      faults
		toxiproxy = faults{CloseWithFIN: true}
		blackhole = faults{State: fault.Blackhole}
		cutAt3    = []fault.Cut{{After: shaper.Bytes(3)}}
		closeAt3  = []fault.Cut{{After: shaper.Bytes(3), Cleanly: true}}
		abort     = func(r *rig) { r.conn.Abort() }
	)
	for name, test := range map[string]struct {
		up, down       faults
		idle           time.Duration
		steps          []step
		client, server string // what each has got in the end
	}{
		"a half-close leaves the other direction open": {
			steps: []step{sends(client, "ask"), closes(client), sends(server, "answer")}, client: "answer", server: "ask FIN",
		},
		"two FINs close both sides": {
			steps: []step{closes(client), sends(server, "bye"), closes(server)}, client: "bye FIN close", server: " FIN close",
		},
		"a reset follows the data before it": {
			steps: []step{fails(server, "421", sock.Aborted)}, client: "421 reset", server: " reset",
		},
		"a peer that vanishes looks like a reset": {
			steps: []step{fails(client, "half", sock.TimedOut)}, client: " reset", server: "half reset",
		},
		"a reset after a FIN leaves the stream complete": {
			steps: []step{fails(client, "whole", sock.BrokenPipe)}, client: " reset", server: "whole FIN reset",
		},
		"a reset waits for acknowledgements": {
			steps: []step{owesAcks(client, 3), fails(server, "421", sock.Aborted), waits(59 * second)}, client: "421",
		},
		"a reset follows the last acknowledgement": {
			steps:  []step{owesAcks(client, 3), fails(server, "421", sock.Aborted), owesAcks(client, 0), waits(second)},
			client: "421 reset", server: " reset",
		},
		"a reset does not wait for ever": {
			steps:  []step{owesAcks(client, 3), fails(server, "421", sock.Aborted), waits(61 * second)},
			client: "421 reset", server: " reset",
		},
		"an aborted upload goes on while it moves": {
			steps:  []step{stopsReading(server), fails(client, "data", sock.Aborted), waits(19 * second), readsAgain(server)},
			client: " reset", server: "data reset",
		},
		"an aborted upload that is stuck is given up": {
			steps: []step{stopsReading(server), fails(client, "data", sock.Aborted), waits(21 * second)}, client: " reset", server: " reset",
		},
		"a FIN is delayed like data": {
			down: faults{Delay: second, CloseDelay: second}, steps: []step{sends(server, "x"), closes(server), waits(2*second - 1)}, client: "x",
		},
		"a shorter delay releases a FIN": {
			down: faults{Delay: time.Hour}, steps: []step{sends(server, "x"), closes(server), changes(none, none)}, client: "x FIN",
		},
		"a half-closed connection lasts an hour": {
			steps: []step{closes(client), waits(time.Hour - second)}, server: " FIN",
		},
		"a half-closed connection is then reset": {
			steps: []step{closes(client), waits(time.Hour)}, client: " reset", server: " FIN reset",
		},
		"an open connection has no timeout of its own": {steps: []step{waits(1000 * time.Hour)}},
		"the idle timeout resets": {
			idle: second, steps: []step{waits(second)}, client: " reset", server: " reset",
		},
		"data in the delay line is not idleness": {
			idle: second, down: faults{Delay: time.Minute}, steps: []step{sends(server, "x"), waits(time.Minute)}, client: "x",
		},
		"a cut delivers exactly its bytes": {
			down: faults{Cuts: cutAt3}, steps: []step{sends(server, "abcdef")}, client: "abc reset", server: " reset",
		},
		"a clean cut closes": {
			down: faults{Cuts: closeAt3}, steps: []step{sends(server, "abcdef")}, client: "abc FIN close", server: " FIN close",
		},
		"a clean cut of a stream with a gap resets": {
			up: blackhole, down: faults{Cuts: closeAt3}, steps: []step{sends(client, "lost"), sends(server, "abcdef")},
			client: "abc reset", server: " reset",
		},
		"a blackhole holds a FIN back": {down: blackhole, steps: []step{closes(server), waits(time.Minute)}},
		"a stream with a gap does not resume": {
			down: blackhole, steps: []step{sends(server, "lost"), changes(none, none)}, client: " reset", server: " reset",
		},
		"a blackhole that begins later takes only later data": {
			steps: []step{sends(server, "x"), changes(none, blackhole), sends(server, "lost")}, client: "x",
		},
		"a blackhole that took nothing does no harm": {
			down: blackhole, steps: []step{changes(none, none), sends(server, "x")}, client: "x",
		},
		"an outage resets":            {steps: []step{changes(faults{State: fault.Reset}, none)}, client: " reset", server: " reset"},
		"closing the listener resets": {steps: []step{abort}, client: " reset", server: " reset"},

		"Toxiproxy closes at an outage": {
			up: toxiproxy, steps: []step{changes(faults{State: fault.Reset, CloseWithFIN: true}, none)}, client: " close", server: " close",
		},
		"Toxiproxy closes with its listener": {up: toxiproxy, steps: []step{abort}, client: " close", server: " close"},
		"Toxiproxy passes a FIN through a blackhole": {
			up: toxiproxy, down: blackhole, steps: []step{sends(server, "lost"), closes(server)}, client: " FIN",
		},
		"Toxiproxy flushes the other direction at a cut": {
			up: faults{CloseWithFIN: true, Delay: second}, down: faults{Cuts: closeAt3},
			steps: []step{sends(client, "late"), sends(server, "abcdef"), waits(second)}, client: "abc FIN close", server: "late FIN close",
		},
		"Toxiproxy resets for a cut that asks for it": {
			up: toxiproxy, down: faults{Cuts: cutAt3}, steps: []step{sends(server, "abcdef")}, client: "abc reset", server: " reset",
		},
		"Toxiproxy keeps an aborted upload": {
			up: toxiproxy, steps: []step{stopsReading(server), fails(client, "data", sock.Aborted), waits(21 * second)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.up, test.down, test.idle)
			for _, do := range test.steps {
				before := r.now
				if do(r); r.now == before { // Any step but a wait is a socket event.
					r.conn.Wake()
				}
			}
			if r.client.got != test.client || r.server.got != test.server {
				t.Errorf("the client got %q and the server %q, want %q and %q", r.client.got, r.server.got, test.client, test.server)
			}
		})
	}
}

// While the window is the bottleneck, the relay reads each segment as it arrives, so little is ever pending.
func TestALimitedWindowGrowsThoughNothingWaitsInTheSocket(t *testing.T) {
	r := newRig(t, fault.Settings{}, fault.Settings{}, 0)
	r.conn.down.startLimitingWindow()
	for range 20 {
		r.server.unread = strings.Repeat("x", fault.SegmentSize)
		r.now += 10 * time.Millisecond
		r.conn.Wake()
	}
	if r.server.window < 1<<20 {
		t.Errorf("with no rate limit, the window is %d", r.server.window)
	}
}
