package config

import (
	"fmt"
	"time"

	"github.com/weir/weir/shaper"
)

// A Profile is a preset of rates and delay that imitates a kind of access network.
type Profile struct {
	Name      string
	Down, Up  shaper.Rate
	RoundTrip time.Duration
	Source    string // Where the numbers come from.
}

// Profiles returns the presets, with the slowest of each kind of network first.
func Profiles() []Profile {
	const kbit, ms = shaper.Kbit, time.Millisecond
	const wpt, chrome = "WebPageTest", "Chrome DevTools, nominal"
	return []Profile{
		{"dial-up", 49 * kbit, 30 * kbit, 120 * ms, wpt},
		{"edge", 240 * kbit, 200 * kbit, 840 * ms, wpt},
		{"2g", 280 * kbit, 256 * kbit, 800 * ms, wpt},
		{"slow-3g", 400 * kbit, 400 * kbit, 400 * ms, wpt},
		{"3g", 1600 * kbit, 768 * kbit, 300 * ms, wpt},
		{"slow-4g", 1600 * kbit, 750 * kbit, 150 * ms, chrome},
		{"fast-4g", 9000 * kbit, 1500 * kbit, 60 * ms, chrome},
		{"4g", 9000 * kbit, 9000 * kbit, 170 * ms, wpt},
		{"lte", 12000 * kbit, 12000 * kbit, 70 * ms, wpt},
		{"dsl", 1500 * kbit, 384 * kbit, 50 * ms, wpt},
		{"cable", 5000 * kbit, 1000 * kbit, 28 * ms, wpt},
		{"fios", 20000 * kbit, 5000 * kbit, 4 * ms, wpt},
	}
}

// A Per says whether a profile's rates limit the whole proxy, each client or each connection.
type Per uint8

// The values of Per.
const (
	PerProxy Per = iota
	PerClient
	PerConnection
)

// SetProfile sets the rates and delays of a preset. p.ProfilePer must be set first, because
// it selects which rate is set. To change one of the preset's values, set it afterwards.
func (p *Proxy) SetProfile(name string) error {
	changes, err := p.profileChanges(name)
	if err != nil {
		return fmt.Errorf("%q %w", name, err)
	}
	p.section().apply(changes)
	return nil
}

// profileChanges returns a change for each direction that applies the named profile.
func (p *Proxy) profileChanges(name string) ([]change, error) {
	var presets []choice[Profile]
	for _, profile := range Profiles() {
		presets = append(presets, choice[Profile]{profile.Name, profile})
	}
	profile, err := enum(presets).parse(name)
	if err != nil {
		return nil, err
	}
	return []change{profile.change(Up, profile.Up, p.ProfilePer), profile.change(Down, profile.Down, p.ProfilePer)}, nil
}

func (p Profile) change(d Direction, rate shaper.Rate, per Per) change {
	return change{d, profileKey, p.Name, func(s *Shaping) {
		switch per {
		case PerClient:
			s.ClientRate = rate
		case PerConnection:
			s.ConnectionRate = rate
		default:
			s.Rate, s.Trace = rate, nil
		}
		s.Delay, s.profiled = p.RoundTrip/2, true
	}}
}
