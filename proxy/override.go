package proxy

import (
	"slices"
	"time"

	"github.com/weir/weir/config"
)

// Set overrides shaping keys of a proxy ("web"), a link ("link.wan") or a named
// rule ("web/acme"), or changes nothing. They are in force when it returns, and
// last for a time, or until the next [Server.Apply] if that is zero.
//
//	err := server.Set("web", config.Patch{"down.rate": "1mbit", "delay": "80ms"}, 0)
//
// The error wraps [config.ErrNoTarget], or is of type [config.Errors].
func (s *Server) Set(target string, patch config.Patch, lasts time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.config.Target(target)
	if err != nil {
		return err
	}
	var until time.Time
	if lasts != 0 {
		until = time.Now().Add(lasts)
	}
	overrides, err := s.config.Patch(s.overrides, t, patch, until)
	if err == nil {
		err = s.apply(s.config, overrides)
	}
	if err == nil {
		s.log.Info("overrides changed", "target", t.String(), "now", describe(overrides, t))
	}
	return err
}

// expireLater sets the timer for the first override to end.
func (s *Server) expireLater() {
	if s.expiry != nil {
		s.expiry.Stop()
	}
	wait := config.Never
	for _, o := range s.overrides {
		if !o.Until.IsZero() {
			wait = min(wait, time.Until(o.Until))
		}
	}
	if wait < config.Never {
		s.expiry = time.AfterFunc(wait, s.expire)
	}
}

func (s *Server) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var over config.Overrides
	left := slices.DeleteFunc(slices.Clone(s.overrides), func(o config.Override) bool {
		ended := !o.Until.IsZero() && time.Until(o.Until) <= 0
		if ended {
			over = append(over, o)
		}
		return ended
	})
	if s.apply(s.config, left) == nil { // it binds nothing, so only a stop refuses it
		s.logOverrides("override ended", over)
	}
}
