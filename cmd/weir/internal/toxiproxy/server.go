// Package toxiproxy serves the HTTP API of Toxiproxy, and translates its proxies and toxics
// into a weir configuration. Package proxy does the relaying.
//
//   - api.go checks and routes requests, and writes responses. handlers.go has the handlers.
//   - proxy.go and toxic.go define the API's objects. attributes.go maps each type of toxic
//     to shaping settings.
//   - server.go applies a change to the running proxies, either completely or not at all.
//   - file.go loads the -config file, and json_node.go finds the line numbers for its messages.
//   - metrics.go serves Toxiproxy's metrics.
package toxiproxy

import (
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

// Version is the version of Toxiproxy whose API this package serves. Clients use it to choose
// their HTTP methods.
const Version = "2.12.0"

// Options are the settings that come from Toxiproxy's flags and environment variables.
type Options struct {
	Seed                         *uint64 // If Seed is nil, each proxy gets a random seed.
	ProxyMetrics, RuntimeMetrics bool
	Token                        config.Secret
	Log                          *slog.Logger
}

// A Server serves the API, and owns all proxies of a [proxy.Server]. It is safe for concurrent
// use.
type Server struct {
	weir    *proxy.Server
	options Options

	// mu serializes requests, and guards the fields below. It is never held while waiting for a
	// client or an upstream. Lock order: mu comes before the locks of the proxy.Server.
	mu      sync.Mutex
	proxies map[string]apiProxy
	stopped counters // These are the final counters of proxies that have stopped.
}

// New returns a server without proxies.
func New(weir *proxy.Server, options Options) *Server {
	return &Server{weir: weir, options: options, proxies: make(map[string]apiProxy), stopped: make(counters)}
}

// A listenError is the failure of the named proxy to bind its address.
type listenError struct {
	error
	name string
}

// commit adds or replaces the changed proxies, and deletes the removed ones. If it fails, the
// previous proxies stay in effect. The caller holds s.mu.
func (s *Server) commit(changed []apiProxy, removed ...string) error {
	next := maps.Clone(s.proxies)
	for _, p := range changed {
		next[p.Name] = p
	}
	for _, name := range removed {
		delete(next, name)
	}
	// The staying proxies keep their listeners and connections. The starting proxies need new
	// listeners.
	staying := maps.Clone(s.proxies)
	maps.DeleteFunc(staying, func(name string, p apiProxy) bool { return !p.keepsRunningAs(next[name]) })
	starting := slices.DeleteFunc(slices.Clone(changed), func(p apiProxy) bool { return !p.Enabled || staying[p.Name].Enabled })
	if err := s.checkPorts(starting, staying); err != nil {
		return err
	}
	// Validate disabled proxies too, because POST /reset enables them.
	for _, p := range changed {
		if c, err := p.toConfig(nil); err == nil && !p.Enabled {
			if err := (&config.Config{Proxies: []config.Proxy{c}}).Validate(); err != nil {
				return badBody(err)
			}
		}
	}
	cfg, err := s.toConfig(next)
	if err != nil {
		return err
	} else if err := cfg.Validate(); err != nil {
		return badBody(err)
	}

	stopping := s.countersExcept(staying)
	// In Toxiproxy, changing a proxy's address closes its connections, but weir would keep them
	// open. So remove the proxies that restart in a step of their own.
	if slices.ContainsFunc(starting, func(p apiProxy) bool { return s.proxies[p.Name].Enabled }) {
		err = s.apply(staying)
	}
	if err == nil {
		err = s.weir.Apply(cfg)
	}
	if err != nil {
		return errors.Join(err, s.apply(s.proxies))
	}
	s.stopped.add(stopping)
	for _, p := range changed {
		if next[p.Name].Enabled {
			p.Listen = s.weir.Addr(p.Name)
			next[p.Name] = p
		}
	}
	for _, p := range starting {
		if _, err := p.upstreamAddress(); err != nil {
			s.options.Log.Warn("the upstream is not a valid address, so each connection is reset", "proxy", p.Name, "upstream", p.Upstream, "error", err)
		}
	}
	s.proxies = next
	return nil
}

// checkPorts binds and releases the port of each starting proxy. That finds a port in use before
// commit closes any connection, and gives the same error as Toxiproxy. It skips the ports that
// the change itself will free.
func (s *Server) checkPorts(starting []apiProxy, staying map[string]apiProxy) error {
	type port struct {
		network string
		number  int
	}
	freed := make(map[port][]net.IP)
	for name, p := range s.proxies {
		if !p.Enabled || staying[name].Enabled {
			continue
		}
		if at, err := p.listenAddress(); err == nil {
			key := port{p.network(), at.Port}
			freed[key] = append(freed[key], at.IP)
		}
	}
	for _, p := range starting {
		at, err := p.listenAddress()
		overlaps := func(ip net.IP) bool { return ip == nil || at.IP == nil || ip.Equal(at.IP) }
		if err == nil && (at.Port == 0 || slices.ContainsFunc(freed[port{p.network(), at.Port}], overlaps)) {
			continue
		}
		var socket io.Closer
		if p.isUDP() {
			socket, err = net.ListenPacket("udp", p.Listen)
		} else {
			socket, err = net.Listen("tcp", p.Listen)
		}
		if err != nil {
			return listenError{err, p.Name}
		}
		defer socket.Close() // Hold each port until the end, because two proxies may ask for the same one.
	}
	return nil
}

// toConfig returns the configuration that runs the enabled proxies.
func (s *Server) toConfig(proxies map[string]apiProxy) (config.Config, error) {
	cfg := config.Config{Drain: config.NoDrain}
	for _, name := range slices.Sorted(maps.Keys(proxies)) {
		if p := proxies[name]; p.Enabled {
			c, err := p.toConfig(s.options.Seed)
			if err != nil {
				return cfg, listenError{err, name}
			}
			cfg.Proxies = append(cfg.Proxies, c)
		}
	}
	return cfg, nil
}

func (s *Server) apply(proxies map[string]apiProxy) error {
	cfg, err := s.toConfig(proxies)
	if err != nil {
		return err
	}
	return s.weir.Apply(cfg)
}
