package proxy

import (
	"time"

	"github.com/weir/weir/config"
)

// Set overrides shaping keys of a proxy ("web"), a link ("link.wan") or a named rule
// ("web/acme"). The overrides are in force when Set returns. They last for the given duration,
// or indefinitely if the duration is zero. [Server.Apply] drops all overrides.
//
//	err := server.Set("web", config.Patch{"down.rate": "1mbit", "delay": "80ms"}, 0)
//
// If Set returns an error, nothing has changed. The error wraps [config.ErrNoTarget], is of
// type [config.Errors], or is [ErrStopping].
func (s *Server) Set(target string, patch config.Patch, duration time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.config.Target(target)
	if err != nil {
		return err
	}
	var until time.Time
	if duration != 0 {
		until = time.Now().Add(duration)
	}
	overrides, err := s.config.Patch(s.overrides, t, patch, until)
	if err != nil {
		return err
	}
	if err := s.apply(s.config, overrides); err != nil {
		return err
	}
	s.log.Info("overrides changed", "target", t.String(), "now", describeOverrides(overrides, t))
	return nil
}

// setOverrideTimer sets the timer for the override that expires first. The caller must hold mu.
func (s *Server) setOverrideTimer() {
	wait := config.Never
	for _, o := range s.overrides {
		if !o.Until.IsZero() {
			wait = min(wait, time.Until(o.Until))
		}
	}
	s.overrideTimer.Reset(wait)
}

// expireOverrides removes the overrides whose time has passed.
func (s *Server) expireOverrides() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var expired, remaining config.Overrides
	for _, o := range s.overrides {
		if !o.Until.IsZero() && time.Until(o.Until) <= 0 {
			expired = append(expired, o)
		} else {
			remaining = append(remaining, o)
		}
	}
	if s.apply(s.config, remaining) == nil { // No port changes, so the only possible error is ErrStopping.
		s.logOverrides("override ended", expired)
	}
}
