package config

import (
	"slices"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// Shaping holds the rate limits and impairments of one direction. [shaper.Settings] and
// [fault.Settings] document the fields. The zero value leaves traffic unchanged.
type Shaping struct {
	Rate, ClientRate, ConnectionRate shaper.Rate
	Guarantee                        shaper.Rate
	Trace                            *shaper.Trace
	PacketRate, ClientPacketRate     shaper.PacketRate
	PacketBurst                      int
	Burst, Queue                     shaper.Amount
	Overflow                         shaper.Overflow

	Delay, Jitter time.Duration
	// ConnectDelay defaults to none. With a profile it defaults to the sum of both directions'
	// Delay, unless either direction has a ConnectDelay or NoConnectDelay.
	ConnectDelay time.Duration
	// NoConnectDelay makes a ConnectDelay of zero mean none, as connect_delay = 0 does.
	NoConnectDelay bool

	Loss                        fault.Probability
	LossBurst                   float64
	Duplicate, Reorder, Corrupt fault.Probability
	ReorderDelay                time.Duration

	State      fault.State
	CutAfter   shaper.Amount
	CutCleanly bool
	CloseDelay time.Duration
	Slice      int64

	// These fields have no key, so only a Go program can set them.
	MoreCuts     []fault.Cut
	SliceSpread  int
	SlicePause   time.Duration
	CloseWithFIN bool

	profiled bool // A profile has been applied.
}

// Limits returns the part of s that package shaper enforces.
func (s *Shaping) Limits(sharing shaper.Sharing) shaper.Settings {
	return shaper.Settings{
		Rate: s.Rate, Trace: s.Trace, ClientRate: s.ClientRate, ConnectionRate: s.ConnectionRate,
		PacketRate: s.PacketRate, ClientPacketRate: s.ClientPacketRate, PacketBurst: s.PacketBurst,
		Burst: s.Burst, Queue: s.Queue, Overflow: s.Overflow, Sharing: sharing, Guarantee: s.Guarantee,
	}
}

// LinkLimits returns the part of s that a link enforces.
func (s *Shaping) LinkLimits() shaper.LinkSettings {
	return shaper.LinkSettings{Rate: s.Rate, Trace: s.Trace, Burst: s.Burst, Queue: s.Queue}
}

// Faults returns the part of s that package fault enforces. The round trip and the default
// connect delay also depend on the opposite direction.
func (s *Shaping) Faults(opposite *Shaping) fault.Settings {
	cuts := s.MoreCuts
	if s.CutAfter != (shaper.Amount{}) {
		// A cut counts from when its name first applies, so a new value in the name restarts the count.
		name := "cut_after " + formatCutPoint(s.CutAfter)
		cuts = append(slices.Clip(cuts), fault.Cut{Name: name, After: s.CutAfter, Cleanly: s.CutCleanly})
	}
	return fault.Settings{
		State: s.State, Delay: s.Delay, Jitter: s.Jitter, RoundTrip: s.Delay + opposite.Delay,
		Loss: s.Loss, LossBurst: s.LossBurst,
		Duplicate: s.Duplicate, Reorder: s.Reorder, Corrupt: s.Corrupt, ReorderDelay: s.ReorderDelay,
		ConnectDelay: s.connectDelay(opposite), CloseDelay: s.CloseDelay,
		Cuts: cuts, CloseWithFIN: s.CloseWithFIN,
		Slicing: fault.Slicing{Slice: int(min(s.Slice, maxCount)), SliceSpread: s.SliceSpread, SlicePause: s.SlicePause},
	}
}

func (s *Shaping) setsConnectDelay() bool { return s.ConnectDelay != 0 || s.NoConnectDelay }

// connectDelay returns the connect delay in force. With a profile, the default is the one
// round trip that a TCP handshake takes.
func (s *Shaping) connectDelay(opposite *Shaping) time.Duration {
	if !s.profiled || s.setsConnectDelay() || opposite.setsConnectDelay() {
		return s.ConnectDelay
	}
	return s.Delay + opposite.Delay
}

// levels returns the limits of the proxy, of each client and of each connection, with defaults filled in.
func (s *Shaping) levels() shaper.Levels { return s.Limits(shaper.Fair).Levels() }
