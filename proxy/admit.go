package proxy

import (
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy/internal/cluster"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/admit"
)

// The listener finds Confirm by a type assertion, so nothing else checks its signature.
var _ listener.Confirmer = (*cluster.Admitter)(nil)

// newAdmitter returns the limiter for new connections, or nil if a sets no limit. The
// caller must pass the result to closeAdmitter.
func newAdmitter(a config.Admission, scope clusterScope) listener.Admitter {
	switch {
	case a == config.Admission{}:
		return nil
	case scope.member != nil:
		return scope.member.NewAdmitter(scope.prefix+"admit", a.Settings(), a.PerProxy)
	case a.PerProxy:
		return perProxyAdmitter{admit.New[struct{}](a.Settings())}
	default:
		return admit.New[shaper.Client](a.Settings())
	}
}

func closeAdmitter(a listener.Admitter) {
	if clustered, ok := a.(*cluster.Admitter); ok {
		clustered.Close()
	}
}

// A perProxyAdmitter counts the connections of all clients against one limit.
type perProxyAdmitter struct{ limiter *admit.Limiter[struct{}] }

func (a perProxyAdmitter) Admit(shaper.Client) (time.Duration, bool) {
	return a.limiter.Admit(struct{}{})
}
