// Package relay moves data between a client and its upstream. It is the last stage of the data path.
//
//	source socket -> shaper -> impairment stage -> destination socket
//
// A [Conn] relays one TCP connection, and a [Flow] one UDP flow. Each has two directions that look like
// the line above. Neither has a goroutine: the sockets, the shapers and an alarm call it back, and it
// then does what it can without blocking.
//
// For TCP, conn.go is the event loop and direction.go moves the bytes. close.go, cut.go and timeout.go
// decide when and how a connection ends, and window.go sizes receive windows. For UDP, see flow.go.
package relay

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/conntrack"
	"github.com/weir/weir/listener/internal/policy"
	"github.com/weir/weir/listener/internal/stats"
	"github.com/weir/weir/listener/internal/upstream"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// Env is what all connections and flows of one listener share.
type Env struct {
	Network sock.Network
	// Stats also holds the shaper of each direction.
	Stats    *stats.Recorder
	Log      *slog.Logger
	Clock    fault.Clock
	Timeouts Timeouts
	// Config returns the listener's current settings.
	Config func() *Config

	// ReplySocket is the listening UDP socket, from which flows answer their clients.
	ReplySocket atomic.Pointer[sock.PacketConn]
	// CheckLoop fails for an upstream address that is the listener's own.
	CheckLoop func(from netip.Addr, to netip.AddrPort) error

	// Closed is cancelled when the listener closes, which ends lookups and dials.
	Closed context.Context //nolint:containedctx // No caller waits for those.
	// Tasks counts all that the listener must wait for when it closes.
	Tasks sync.WaitGroup
}

// Config is the part of a listener's settings that relays read. It is immutable.
type Config struct {
	Policy         policy.Policy
	Upstreams      *upstream.Pool
	ConnectTimeout time.Duration
	// IdleTimeout ends a TCP connection that moves nothing. Zero is never.
	IdleTimeout time.Duration
}

// Admitted is a connection or flow that has passed policy and admission, and holds a slot.
type Admitted struct {
	Info   policy.ConnInfo
	Source netip.AddrPort // the client's address and port, for the log
	Slot   *conntrack.Slot
	// Client and Policy are the policy's latest answer.
	Client shaper.Client
	Policy *policy.Resolved
}

// debug logs an event of one connection. reason may be empty.
func (e *Env) debug(event string, source netip.AddrPort, reason ending) {
	switch {
	case !e.Log.Enabled(context.Background(), slog.LevelDebug):
	case reason == notEnded:
		e.Log.Debug(event, "client", source)
	default:
		e.Log.Debug(event, "client", source, "reason", reason.String())
	}
}

func (e *Env) countCut() { e.Stats.Count(func(s *stats.Stats) { s.Cut++ }) }

// Sleep waits for d, and reports false if the listener is closed first.
func (e *Env) Sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-e.Closed.Done():
		return false
	}
}
