package proxy

import (
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/admit"
)

// newAdmitter returns nil for no limit.
func newAdmitter(a config.Admission, in seat) listener.Admitter {
	switch {
	case a == config.Admission{}:
		return nil
	case in.member != nil:
		return clusteredAdmitter{in.member.NewAdmitter(in.name+"admit", a.Settings()), a.PerProxy}
	case a.PerProxy:
		return everyone{admit.New[struct{}](a.Settings())}
	default:
		return admit.New[shaper.Client](a.Settings())
	}
}

func closeAdmitter(a listener.Admitter) {
	if clustered, ok := a.(clusteredAdmitter); ok {
		clustered.Close()
	}
}

// everyone counts all clients as one.
type everyone struct{ limiter *admit.Limiter[struct{}] }

func (e everyone) Admit(shaper.Client) (time.Duration, bool) { return e.limiter.Admit(struct{}{}) }
