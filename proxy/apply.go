package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
)

// ErrStopping refuses a change to a server that is shutting down, or closed.
var ErrStopping = errors.New("weir is stopping")

// Apply makes cfg the server's configuration and drops all overrides, or changes
// nothing. Proxies and links go by name. Open connections keep flowing under the
// new settings, and a proxy that is gone drains. It waits for no peer.
//
// If cfg is not valid, the error is of type [config.Errors].
func (s *Server) Apply(cfg config.Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped, before := s.overrides, s.config.Links
	if err := s.apply(cfg.Clone(), nil); err != nil {
		return err
	}
	s.logOverrides("override dropped", dropped)
	s.logChangedLinks(before)
	return nil
}

// apply is the one way to change anything: it binds what is new, swaps, and
// retires what is gone. Only the first of these can fail.
func (s *Server) apply(base config.Config, overrides config.Overrides) error {
	if s.Stopping() {
		return ErrStopping
	}
	cfg := base.With(overrides)
	member, err := s.join(cfg.Cluster)
	if err != nil {
		return err
	}
	proxies, err := s.bind(&cfg)
	if err != nil {
		s.leave(member, s.member)
		return err
	}

	s.memory.SetLimit(cfg.MemoryLimit())
	zone, links := cmp.Or(cfg.Zone, time.Local), make(map[string]*link, len(cfg.Links))
	// A limit may move between a link and its proxies, so links lift theirs last.
	var lifting []*config.Link
	for i := range cfg.Links {
		c := &cfg.Links[i]
		l := s.links[c.Name]
		if l == nil {
			l = s.newLink(c.Name)
		}
		links[c.Name] = l
		if l.lifts(c) {
			lifting = append(lifting, c)
		} else {
			l.update(c, newSeat(member, c.Cluster, "link", c.Name), zone)
		}
	}
	for i := range cfg.Proxies {
		c := &cfg.Proxies[i]
		proxies[c.Name].update(c, place{links[c.Link], newSeat(member, c.Cluster, "proxy", c.Name)}, zone, &base.Proxies[i])
	}
	for _, c := range lifting {
		links[c.Name].update(c, newSeat(member, c.Cluster, "link", c.Name), zone)
	}

	for name, p := range s.proxies {
		if proxies[name] == nil {
			s.retire(p, cfg.DrainTime())
		}
	}
	for i := range s.config.Links {
		if c, l := &s.config.Links[i], s.links[s.config.Links[i].Name]; links[c.Name] == nil {
			l.update(c, l.seat, zone) // without its overrides
			l.stop()
			time.AfterFunc(cfg.DrainTime()+time.Second, l.lift) // its limits stay for those that drain
		}
	}
	s.leave(s.member, member)
	s.config, s.overrides, s.proxies, s.links, s.member = base, overrides, proxies, links, member
	s.expireLater()
	return nil
}

// bind returns the proxies of cfg, each with its port.
func (s *Server) bind(cfg *config.Config) (map[string]*proxy, error) {
	proxies, names := make(map[string]*proxy, len(cfg.Proxies)), make(map[*listener.Listener]string)
	var moves []listener.BindRequest
	for i := range cfg.Proxies {
		c := &cfg.Proxies[i]
		p := s.proxies[c.Name]
		if p == nil {
			p = s.newProxy(c.Name)
		}
		proxies[c.Name] = p
		if p.config == nil || p.config.Listen != c.Listen || p.config.Protocol != c.Protocol {
			moves = append(moves, listener.BindRequest{Listener: p.listener, Address: c.ListenAddress(), TCP: c.Protocol.HasTCP(), UDP: c.Protocol.HasUDP()})
			names[p.listener] = c.Name
		}
	}
	for name, p := range s.proxies {
		if proxies[name] == nil {
			moves = append(moves, listener.BindRequest{Listener: p.listener})
		}
	}
	for p := range s.draining {
		moves = append(moves, listener.BindRequest{Listener: p.listener})
	}

	failure, failed := errors.AsType[*listener.BindError](s.host.Bind(moves...))
	if !failed {
		return proxies, nil
	}
	for _, p := range proxies {
		if p.config == nil {
			p.listener.Close()
		}
	}
	return nil, fmt.Errorf("proxy %q: %w", names[failure.Request.Listener], failure.Err)
}

// retire closes a proxy's port, and the rest of it once it has drained.
func (s *Server) retire(p *proxy, drain time.Duration) {
	if drain == 0 {
		p.close()
		return
	}
	p.listener.Stop()
	p.update(p.base, p.policy.place, p.policy.schedule.zone, p.base) // nobody could remove an override now
	p.log.Info("removed, and draining", "drain", drain.String())
	s.draining[p] = struct{}{}
	s.drains.Go(func() {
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
