package cluster

import (
	"sync/atomic"

	"github.com/weir/weir/shaper"
)

// A sharedSetting finds the lowest value that any instance has configured for a setting.
// Every grant reports the lowest limit among the instances, so a sharedSetting acts as an
// idle [bucket] whose limit is the value. It is safe for concurrent use.
type sharedSetting struct {
	lease lease // Only the member's goroutine uses the lease.

	own       shaper.Rate
	lowest    atomic.Pointer[shaper.Rate]
	withdrawn atomic.Bool
}

// shareSetting publishes this instance's value of the named setting. The caller must call End.
func (m *Member) shareSetting(name string, own float64) *sharedSetting {
	s := &sharedSetting{own: shaper.Rate(own)}
	// The value is rounded as Redis will return it, so that all instances have exactly the same number.
	s.lowest.Store(new(decodeRate(encodeRate(s.own))))
	s.lease = lease{bucket: s, name: name, key: name}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.newSettings = append(m.newSettings, &s.lease)
	return s
}

// Use reports this instance's value as the limit, or a limit of zero after End.
func (s *sharedSetting) Use() shaper.Use {
	if s.withdrawn.Load() {
		return shaper.Use{}
	}
	return shaper.Use{Limit: s.own, Rate: s.own}
}

// Set ignores its arguments, and copies the lowest value from the last grant. Reading the
// lease is safe here because the member's goroutine is the caller.
func (s *sharedSetting) Set(_, _ shaper.Rate, _ bool) {
	if lowest := s.lease.lastGrant.lowestLimit; lowest > 0 {
		s.lowest.Store(&lowest)
	}
}

// End withdraws this instance's value. The member drops the lease in its next round.
func (s *sharedSetting) End() { s.withdrawn.Store(true) }

// value returns the lowest value that is known.
func (s *sharedSetting) value() shaper.Rate { return *s.lowest.Load() }
