package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/shaper"
)

// ErrStopping is returned for a change to a server that is shutting down or closed.
var ErrStopping = errors.New("weir is stopping")

// Apply replaces the server's configuration with cfg, and drops all overrides. If it returns
// an error, nothing has changed. If cfg is not valid, the error is of type [config.Errors].
//
// Proxies and links are matched by name. Open connections continue under the new settings,
// and a proxy that cfg no longer has drains in the background. Apply does not wait for any peer.
func (s *Server) Apply(cfg config.Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	oldOverrides, oldLinks := s.overrides, s.config.Links
	if err := s.apply(cfg.Clone(), nil); err != nil {
		return err
	}
	s.logOverrides("override dropped", oldOverrides)
	s.logChangedLinks(oldLinks)
	return nil
}

// apply makes every change: a start, a reload, and the start or end of an override. It first
// takes the steps that can fail, which are joining the cluster and binding the ports. It then
// updates the links and proxies, and removes those that base no longer has. The caller must hold mu.
func (s *Server) apply(base config.Config, overrides config.Overrides) error {
	if s.Stopping() {
		return ErrStopping
	}
	cfg := base.With(overrides)
	member, err := s.memberFor(cfg.Cluster)
	if err != nil {
		return err
	}
	proxies, err := s.bind(&cfg)
	if err != nil {
		s.closeUnusedMember(member, s.member)
		return err
	}

	s.memory.SetLimit(cfg.MemoryLimit())
	zone := cmp.Or(cfg.Zone, time.Local)
	links := make(map[string]*link, len(cfg.Links))
	updateLink := func(c *config.Link) {
		links[c.Name].update(c, newClusterScope(member, c.Cluster, "link", c.Name), zone)
	}
	// A change may move a limit from a link to its proxies. A link that loses a limit is
	// therefore updated after the proxies, so that traffic is never unlimited in between.
	var lateLinks []*config.Link
	for i := range cfg.Links {
		c := &cfg.Links[i]
		l := s.links[c.Name]
		if l == nil {
			l = s.newLink(c.Name)
		}
		links[c.Name] = l
		if l.losesLimit(c) {
			lateLinks = append(lateLinks, c)
		} else {
			updateLink(c)
		}
	}
	for i := range cfg.Proxies {
		c := &cfg.Proxies[i]
		shared := sharedLimits{links[c.Link], newClusterScope(member, c.Cluster, "proxy", c.Name)}
		proxies[c.Name].update(c, &base.Proxies[i], shared, zone)
	}
	for _, c := range lateLinks {
		updateLink(c)
	}

	for name, p := range s.proxies {
		if proxies[name] == nil {
			s.removeProxy(p, cfg.DrainTime())
		}
	}
	for i := range s.config.Links {
		if c := &s.config.Links[i]; links[c.Name] == nil {
			s.removeLink(c, zone, cfg.DrainTime())
		}
	}
	s.closeUnusedMember(s.member, member)
	s.config, s.overrides, s.proxies, s.links, s.member = base, overrides, proxies, links, member
	s.setOverrideTimer()
	return nil
}

// bind returns a proxy with a bound port for each proxy in cfg, reusing the running proxies
// of the same names. If any port cannot be bound, all proxies keep their present ports.
func (s *Server) bind(cfg *config.Config) (map[string]*proxy, error) {
	proxies := make(map[string]*proxy, len(cfg.Proxies))
	names := make(map[*listener.Listener]string)
	var requests []listener.BindRequest
	for i := range cfg.Proxies {
		c := &cfg.Proxies[i]
		p := s.proxies[c.Name]
		if p == nil {
			p = s.newProxy(c.Name)
		}
		proxies[c.Name] = p
		if p.base == nil || p.base.Listen != c.Listen || p.base.Protocol != c.Protocol {
			requests = append(requests, listener.BindRequest{Listener: p.listener, Address: c.ListenAddress(), TCP: c.Protocol.HasTCP(), UDP: c.Protocol.HasUDP()})
			names[p.listener] = c.Name
		}
	}
	// A request without an address makes a removed proxy's port available to the others.
	for name, p := range s.proxies {
		if proxies[name] == nil {
			requests = append(requests, listener.BindRequest{Listener: p.listener})
		}
	}
	for p := range s.draining {
		requests = append(requests, listener.BindRequest{Listener: p.listener})
	}

	bindErr, failed := errors.AsType[*listener.BindError](s.host.Bind(requests...))
	if !failed {
		return proxies, nil
	}
	for _, p := range proxies {
		if p.base == nil { // This call created the proxy.
			p.listener.Close()
		}
	}
	return nil, fmt.Errorf("proxy %q: %w", names[bindErr.Request.Listener], bindErr.Err)
}

// removeProxy stops a proxy from accepting. It closes the proxy in the background, when the
// open connections have ended or the drain time has passed.
func (s *Server) removeProxy(p *proxy, drain time.Duration) {
	if drain == 0 {
		p.close()
		return
	}
	p.listener.Stop()
	// The overrides are dropped, because a removed proxy is no longer a target for Set.
	p.update(p.base, p.base, p.policy.shared, p.policy.schedule.zone)
	p.log.Info("removed, and draining", "drain", drain.String())
	s.draining[p] = struct{}{}
	s.background.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), drain)
		defer cancel()
		if p.listener.Shutdown(ctx) != nil {
			p.log.Warn("the connections that were still open have been reset")
		}
		p.close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.draining, p)
	})
}

// removeLink stops the schedule of the link whose configuration without overrides is base.
// Draining proxies still use the link, so its limits are removed only after the drain time.
func (s *Server) removeLink(base *config.Link, zone *time.Location, drain time.Duration) {
	l := s.links[base.Name]
	l.update(base, l.cluster, zone) // This drops the link's overrides.
	l.schedule.Load().stop()
	s.background.Go(func() {
		select {
		case <-time.After(drain + time.Second):
			// Empty settings also release the link's leases in a cluster.
			l.shapers.Up.Set(shaper.LinkSettings{})
			l.shapers.Down.Set(shaper.LinkSettings{})
		case <-s.closed:
		}
	})
}
