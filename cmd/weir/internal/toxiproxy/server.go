// Package toxiproxy serves the HTTP API of Toxiproxy, and translates its proxies and
// toxics into a configuration of weir's. It relays nothing.
package toxiproxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

// Version is that of the API. Clients choose their methods by it.
const Version = "2.12.0"

// Options are what Toxiproxy takes from its flags and its environment.
type Options struct {
	Seed                         *uint64 // nil for a random one
	ProxyMetrics, RuntimeMetrics bool
	Token                        config.Secret
	Log                          *slog.Logger
}

// A Server has the proxies of one weir in its charge. It is safe for concurrent use.
type Server struct {
	weir    *proxy.Server
	options Options

	mu      sync.Mutex // held for a whole request, which waits for no client or upstream
	proxies map[string]Proxy
	past    counts // of proxies that have stopped
}

// New returns a server without proxies.
func New(weir *proxy.Server, options Options) *Server {
	return &Server{weir: weir, options: options, proxies: make(map[string]Proxy), past: make(counts)}
}

// A startError is a proxy's failure to listen.
type startError struct {
	error
	name string
}

// commit puts the changed proxies in force and removes others, or does neither.
func (s *Server) commit(changed []Proxy, removed ...string) error {
	next := maps.Clone(s.proxies)
	for _, p := range changed {
		next[p.Name] = p
	}
	for _, name := range removed {
		delete(next, name)
	}
	staying := maps.Clone(s.proxies)
	maps.DeleteFunc(staying, func(name string, p Proxy) bool { return !p.keepsRunningAs(next[name]) })
	starting := slices.DeleteFunc(slices.Clone(changed), func(p Proxy) bool { return !p.Enabled || staying[p.Name].Enabled })
	if err := s.tryPorts(starting, staying); err != nil {
		return err
	}
	for _, p := range changed { // one that is disabled must be fit for a reset to enable it
		if c, err := p.translate(nil); err == nil && !p.Enabled {
			if err := (&config.Config{Proxies: []config.Proxy{c}}).Validate(); err != nil {
				return badBody(err)
			}
		}
	}
	cfg, err := s.translate(next)
	if err != nil {
		return err
	} else if err := cfg.Validate(); err != nil {
		return badBody(err)
	}

	// A changed address ends the connections, which in weir it would not.
	stopping := s.countStopping(staying)
	if slices.ContainsFunc(starting, func(p Proxy) bool { return s.proxies[p.Name].Enabled }) {
		err = s.apply(staying)
	}
	if err == nil {
		err = s.weir.Apply(cfg)
	}
	if err != nil {
		return errors.Join(err, s.apply(s.proxies))
	}
	s.past.add(stopping)
	for _, p := range changed {
		if next[p.Name].Enabled {
			p.Listen = s.weir.Addr(p.Name)
			next[p.Name] = p
		}
	}
	for _, p := range starting {
		if _, err := p.target(); err != nil {
			s.options.Log.Warn("the upstream is no address, so each connection is reset", "proxy", p.Name, "upstream", p.Upstream, "error", err)
		}
	}
	s.proxies = next
	return nil
}

// tryPorts finds a port that is taken before any connection is ended for its sake,
// and with the error that Toxiproxy gives. It skips those that come free.
func (s *Server) tryPorts(starting []Proxy, staying map[string]Proxy) error {
	freed := make(map[int][]Proxy) // by port
	for name, p := range s.proxies {
		if p.Enabled && !staying[name].Enabled {
			freed[p.port()] = append(freed[p.port()], p)
		}
	}
	for _, p := range starting {
		if port := p.port(); port == 0 || slices.ContainsFunc(freed[port], p.clashes) {
			continue
		}
		var socket io.Closer
		var err error
		if p.udp() {
			socket, err = net.ListenPacket("udp", p.Listen)
		} else {
			socket, err = net.Listen("tcp", p.Listen)
		}
		if err != nil {
			return startError{err, p.Name}
		}
		defer socket.Close() // after all are tried, since two may want one port
	}
	return nil
}

func (s *Server) translate(proxies map[string]Proxy) (config.Config, error) {
	cfg := config.Config{Drain: config.NoDrain}
	for _, name := range slices.Sorted(maps.Keys(proxies)) {
		if p := proxies[name]; p.Enabled {
			c, err := p.translate(s.options.Seed)
			if err != nil {
				return cfg, startError{err, name}
			}
			cfg.Proxies = append(cfg.Proxies, c)
		}
	}
	return cfg, nil
}

func (s *Server) apply(proxies map[string]Proxy) error {
	cfg, err := s.translate(proxies)
	if err != nil {
		return err
	}
	return s.weir.Apply(cfg)
}

// populate adds or replaces proxies, and returns them. If one cannot listen, those
// before it stay.
func (s *Server) populate(entries []proxyChange) (done []Proxy, err error) {
	var all []Proxy
	for i, entry := range entries {
		p, err := newProxy(entry, fmt.Sprint(" at proxy ", i+1))
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	all, unresolved := s.keepUnchanged(all)
	err = s.commit(lastOfEach(all))
	if failure, ok := errors.AsType[startError](err); ok {
		all = all[:slices.IndexFunc(all, func(p Proxy) bool { return p.Name == failure.name })]
		if s.commit(lastOfEach(all)) != nil {
			all = nil
		}
	} else if err != nil {
		all = nil
	}
	for _, p := range all {
		done = append(done, s.proxies[p.Name])
	}
	return done, cmp.Or(err, unresolved)
}

// keepUnchanged puts each existing proxy, with its toxics, in the place of a requested one
// that does not differ from it. If a listen address cannot be resolved for that comparison,
// it returns the proxies before that one, and the error.
func (s *Server) keepUnchanged(requested []Proxy) ([]Proxy, error) {
	for i, p := range requested {
		if old, exists := s.proxies[p.Name]; exists {
			if differs, err := old.differs(p); err != nil {
				return requested[:i], err
			} else if !differs {
				requested[i] = old
			}
		}
	}
	return requested, nil
}

func lastOfEach(all []Proxy) (last []Proxy) {
	met := make(map[string]bool)
	for _, p := range slices.Backward(all) {
		if !met[p.Name] {
			met[p.Name], last = true, append(last, p)
		}
	}
	slices.Reverse(last)
	return last
}

// An Error is a refusal, as the API gives it.
type Error struct {
	Message string `json:"error"`
	Status  int    `json:"status"`
}

func (e *Error) Error() string { return e.Message }

func missing(field string) error {
	return &Error{"missing required field: " + field, http.StatusBadRequest}
}

const badBodyPrefix = "bad request body: "

// badBody returns nil for nil.
func badBody(err error) error {
	if err == nil {
		return nil
	}
	return &Error{badBodyPrefix + err.Error(), http.StatusBadRequest}
}

func asError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok || err == nil {
		return e
	}
	return &Error{err.Error(), http.StatusInternalServerError}
}
