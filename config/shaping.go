package config

import (
	"slices"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// Shaping is the shaping keys of one direction. [shaper.Settings] and
// [fault.Settings] say what each means. The zero value changes nothing.
type Shaping struct {
	Rate, ClientRate, ConnectionRate shaper.Rate
	Guarantee                        shaper.Rate
	Trace                            *shaper.Trace
	PacketRate, ClientPacketRate     shaper.PacketRate
	PacketBurst                      int
	Burst, Queue                     shaper.Amount
	Overflow                         shaper.Overflow

	Delay, Jitter time.Duration
	// ConnectDelay defaults to none. Under a profile it defaults to the sum of both directions'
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

	// These have no key, and are for programs.
	MoreCuts    []fault.Cut
	SliceSpread int
	SlicePause  time.Duration
	AlwaysClose bool

	profiled bool // a profile has been applied
}

// Limits returns what a shaper does of s.
func (s *Shaping) Limits(sharing shaper.Sharing) shaper.Settings {
	return shaper.Settings{
		Rate: s.Rate, Trace: s.Trace, ClientRate: s.ClientRate, ConnectionRate: s.ConnectionRate,
		PacketRate: s.PacketRate, ClientPacketRate: s.ClientPacketRate, PacketBurst: s.PacketBurst,
		Burst: s.Burst, Queue: s.Queue, Overflow: s.Overflow, Sharing: sharing, Guarantee: s.Guarantee,
	}
}

// Faults returns the rest of s, given the opposite direction.
func (s *Shaping) Faults(opposite *Shaping) fault.Settings {
	cuts := s.MoreCuts
	if s.CutAfter != (shaper.Amount{}) { // by its name, another figure starts a new count
		cuts = append(slices.Clip(cuts), fault.Cut{Name: "cut_after " + formatCut(s.CutAfter), After: s.CutAfter, Cleanly: s.CutCleanly})
	}
	return fault.Settings{
		State: s.State, Delay: s.Delay, Jitter: s.Jitter, RoundTrip: s.Delay + opposite.Delay,
		Loss: s.Loss, LossBurst: s.LossBurst,
		Duplicate: s.Duplicate, Reorder: s.Reorder, Corrupt: s.Corrupt, ReorderDelay: s.ReorderDelay,
		ConnectDelay: s.connectDelay(opposite), CloseDelay: s.CloseDelay,
		Cuts: cuts, AlwaysClose: s.AlwaysClose,
		Slicing: fault.Slicing{Slice: int(min(s.Slice, maxCount)), SliceSpread: s.SliceSpread, SlicePause: s.SlicePause},
	}
}

func (s *Shaping) setsConnectDelay() bool { return s.ConnectDelay != 0 || s.NoConnectDelay }

// connectDelay returns the one in force. Under a profile, a TCP handshake takes one round trip.
func (s *Shaping) connectDelay(opposite *Shaping) time.Duration {
	if !s.profiled || s.setsConnectDelay() || opposite.setsConnectDelay() {
		return s.ConnectDelay
	}
	return s.Delay + opposite.Delay
}

func (s *Shaping) levels() shaper.Levels { return s.Limits(shaper.Fair).Levels() }
