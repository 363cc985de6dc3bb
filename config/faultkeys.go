package config

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

var (
	states = choices[fault.State]{
		{"open", fault.Open}, {"stall", fault.Stall}, {"blackhole", fault.Blackhole}, {"reset", fault.Reset}, {"refuse", fault.Refuse},
	}
	cuts = choices[bool]{{"close", true}, {"reset", false}}
)

// FormatState returns a state as a file spells it.
func FormatState(s fault.State) string { return states.name(s) }

func timeKey(name, help string, at func(*Shaping) *time.Duration) key[Shaping] {
	return key[Shaping]{name, help, field(at, delays), func(s *Shaping) string { return unless(*at(s) == 0, at(s).String()) }}
}

func shareKey(name, help string, at func(*Shaping) *fault.Probability) key[Shaping] {
	return key[Shaping]{name, help, field(at, shares), func(s *Shaping) string { return unless(*at(s) == 0, formatShare(*at(s))) }}
}

// faultKeys are shown only where they are set.
var faultKeys = []key[Shaping]{
	{
		"delay", "the one-way delay: a `TIME`",
		field(func(s *Shaping) *time.Duration { return &s.Delay }, delays),
		func(s *Shaping) string { return unless(s.Delay == 0, s.Delay.String()) },
	},
	timeKey("jitter", "vary the delay by up to this `TIME` either way, keeping order", func(s *Shaping) *time.Duration { return &s.Jitter }),
	{
		"connect_delay", "the `TIME` before a new TCP connection reaches the upstream (default 0; under a profile, the round trip)",
		field(func(s *Shaping) *time.Duration { return &s.ConnectDelay }, delays).then(func(s *Shaping) { s.NoConnectDelay = s.ConnectDelay == 0 }),
		func(s *Shaping) string { return unless(!s.setsConnectDelay(), s.ConnectDelay.String()) },
	},
	shareKey("loss", "the `SHARE` that is lost, like 1%; TCP slows and stalls instead", func(s *Shaping) *fault.Probability { return &s.Loss }),
	{
		"loss_burst", "the mean `LENGTH` of a run of losses (default: independent)",
		field(func(s *Shaping) *float64 { return &s.LossBurst }, ranged[float64]{parseRun, func(n float64) bool { return n == 0 || n >= 1 && !math.IsInf(n, 1) }}),
		func(s *Shaping) string {
			return unless(s.LossBurst == 0, strconv.FormatFloat(s.LossBurst, 'f', -1, 64))
		},
	},
	shareKey("duplicate", "the `SHARE` of datagrams that arrive twice", func(s *Shaping) *fault.Probability { return &s.Duplicate }),
	shareKey("reorder", "the `SHARE` of datagrams that arrive late", func(s *Shaping) *fault.Probability { return &s.Reorder }),
	{
		"reorder_delay", "how late those are: a `TIME` (default 20ms)",
		field(func(s *Shaping) *time.Duration { return &s.ReorderDelay }, upTo(maxDelay, aboveZero(ParseDuration))),
		func(s *Shaping) string {
			return unless(s.Reorder == 0, cmp.Or(s.ReorderDelay, fault.DefaultReorderDelay).String())
		},
	},
	shareKey("corrupt", "the `SHARE` of datagrams that have a bit flipped", func(s *Shaping) *fault.Probability { return &s.Corrupt }),
	{
		"state", "`open`, stall, blackhole, reset or refuse (default open)",
		field(func(s *Shaping) *fault.State { return &s.State }, states),
		func(s *Shaping) string { return unless(s.State == fault.Open, states.name(s.State)) },
	},
	{
		"cut_after", "end each TCP connection after this `SIZE` or time",
		field(func(s *Shaping) *shaper.Amount { return &s.CutAfter }, ranged[shaper.Amount]{parseCut, isSizeOrTime}),
		func(s *Shaping) string { return formatCut(s.CutAfter) },
	},
	{
		"cut_with", "how that ends it: `reset` or close (default reset)",
		field(func(s *Shaping) *bool { return &s.CutCleanly }, cuts),
		func(s *Shaping) string { return unless(s.CutAfter == shaper.Amount{}, cuts.name(s.CutCleanly)) },
	},
	timeKey("close_delay", "hold a TCP close back for this `TIME`", func(s *Shaping) *time.Duration { return &s.CloseDelay }),
	{
		"slice", "write TCP in pieces of at most this `SIZE`",
		field(func(s *Shaping) *int64 { return &s.Slice }, notNegative(parseSize)),
		func(s *Shaping) string { return unless(s.Slice == 0, FormatSize(s.Slice)) },
	},
}
