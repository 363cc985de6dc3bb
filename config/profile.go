package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/shaper"
)

// A Profile is a preset for a kind of line.
type Profile struct {
	Name      string
	Down, Up  shaper.Rate
	RoundTrip time.Duration
	Source    string // of the figures
}

// Profiles returns the presets, slowest of each kind first.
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

// A Per is who gets a line of a profile's speed.
type Per uint8

// The choices.
const (
	PerProxy Per = iota
	PerClient
	PerConnection
)

// SetProfile sets the rates and delays of a preset, as p's ProfilePer calls for.
// Set any other figure afterwards.
func (p *Proxy) SetProfile(name string) error {
	changes, err := p.profileChanges(name)
	if err != nil {
		return fmt.Errorf("%q %w", name, err)
	}
	p.profile = strings.ToLower(strings.TrimSpace(name))
	for _, c := range changes {
		c.apply(p.Shaping(c.direction))
	}
	return nil
}

func (p *Proxy) profileChanges(name string) (changes []change, err error) {
	var presets choices[Profile]
	for _, profile := range Profiles() {
		presets = append(presets, choice[Profile]{profile.Name, profile})
	}
	profile, err := presets.parse(name)
	if err != nil {
		return nil, err
	}
	per := p.ProfilePer
	for i, rate := range [...]shaper.Rate{profile.Up, profile.Down} {
		changes = append(changes, change{direction: directions[i], key: "profile", text: profile.Name, apply: func(s *Shaping) {
			switch per {
			case PerClient:
				s.ClientRate = rate
			case PerConnection:
				s.ConnectionRate = rate
			default:
				s.Rate, s.Trace = rate, nil
			}
			s.Delay, s.profiled = profile.RoundTrip/2, true
		}})
	}
	return changes, nil
}
