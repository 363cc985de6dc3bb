package toxiproxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper/fault"
)

// A Proxy is one, as the API shows it. Its toxics are never changed in place.
type Proxy struct {
	Name     string  `json:"name"`
	Listen   string  `json:"listen"`
	Upstream string  `json:"upstream"`
	Enabled  bool    `json:"enabled"`
	Protocol string  `json:"protocol,omitempty"`
	Toxics   []Toxic `json:"toxics"` // upstream ones first

	rules []config.Rule // of those; kept, so that weir can tell when they stay the same
}

// proxyChange is a proxy in a request. What it leaves out is nil.
type proxyChange struct {
	Name     string  `json:"name"`
	Listen   *string `json:"listen"`
	Upstream *string `json:"upstream"`
	Enabled  *bool   `json:"enabled"`
	Protocol *string `json:"protocol"`
}

// newProxy returns the proxy of a request. where ends the text of an error.
func newProxy(c proxyChange, where string) (Proxy, error) {
	if c.Name == "" {
		return Proxy{}, missing("name" + where)
	}
	return Proxy{Name: c.Name, Enabled: true, Toxics: []Toxic{}}.with(c, where)
}

func (p Proxy) with(c proxyChange, where string) (Proxy, error) {
	p.Listen, p.Upstream = *cmp.Or(c.Listen, &p.Listen), *cmp.Or(c.Upstream, &p.Upstream)
	p.Enabled, p.Protocol = *cmp.Or(c.Enabled, &p.Enabled), *cmp.Or(c.Protocol, &p.Protocol)
	switch {
	case p.Upstream == "":
		return p, missing("upstream" + where)
	case p.network() != "tcp" && !p.udp():
		return p, badBody(errors.New(`protocol must be "tcp" or "udp"` + where))
	case p.udp() && slices.ContainsFunc(p.Toxics, func(t Toxic) bool { return streamsOnly[t.Type] }):
		return p, badBody(errors.New("the proxy has a toxic that is for TCP"))
	}
	return p, nil
}

func (p Proxy) network() string { return cmp.Or(p.Protocol, "tcp") }
func (p Proxy) udp() bool       { return p.Protocol == "udp" }

// toxic returns the index of the one with a name, or -1.
func (p Proxy) toxic(name string) int {
	return slices.IndexFunc(p.Toxics, func(t Toxic) bool { return t.Name == name })
}

// withToxics takes over a list.
func (p Proxy) withToxics(toxics []Toxic) Proxy {
	slices.SortStableFunc(toxics, func(a, b Toxic) int { return cmp.Compare(b.direction(), a.direction()) })
	p.Toxics, p.rules = toxics, nil
	for _, t := range toxics {
		p.rules = append(p.rules, t.rules()...)
	}
	return p
}

// address returns where p listens, as weir takes it.
func (p Proxy) address() (string, error) {
	at, err := net.ResolveTCPAddr("tcp", p.Listen)
	if err != nil {
		return "", &net.OpError{Op: "listen", Net: p.network(), Err: err}
	}
	if at.IP.IsUnspecified() {
		at.IP = nil // both IP versions, as package net has it
	}
	return at.String(), nil
}

// differs reports whether asking for q restarts p, by the rule of Toxiproxy 2.12: q's
// listen address is resolved, and then compared as text with the one that p shows. A proxy
// on all addresses shows "[::]:P", so asking again for "0.0.0.0:P" or ":P" restarts it.
// Test suites rely on that to clear its toxics.
func (p Proxy) differs(q Proxy) (bool, error) {
	at, err := net.ResolveTCPAddr("tcp", q.Listen)
	if err != nil {
		return false, err
	}
	return p.Listen != at.String() || p.Upstream != q.Upstream || p.network() != q.network(), nil
}

// keepsRunningAs reports whether p's listener and connections outlast a change to q.
func (p Proxy) keepsRunningAs(q Proxy) bool {
	if !p.Enabled || !q.Enabled {
		return false
	}
	differs, err := p.differs(q)
	return err == nil && !differs
}

// port returns the number of the port that p asks for, which may be written as a name. It
// is 0 for any port, and -1 if the listen address is malformed.
func (p Proxy) port() int {
	at, err := net.ResolveTCPAddr("tcp", p.Listen)
	if err != nil {
		return -1
	}
	return at.Port
}

// clashes reports whether p and q cannot both listen.
func (p Proxy) clashes(q Proxy) bool {
	a, errA := net.ResolveTCPAddr("tcp", p.Listen)
	b, errB := net.ResolveTCPAddr("tcp", q.Listen)
	wild := func(at *net.TCPAddr) bool { return at.IP == nil || at.IP.IsUnspecified() }
	return errA == nil && errB == nil && a.Port == b.Port && p.udp() == q.udp() && (a.IP.Equal(b.IP) || wild(a) || wild(b))
}

// target returns the upstream as weir takes it.
func (p Proxy) target() (string, error) {
	host, service, err := net.SplitHostPort(p.Upstream)
	if err != nil {
		return "", err
	}
	port, err := net.LookupPort(p.network(), service)
	if err != nil {
		return "", err
	}
	target, err := config.ParseUpstream(net.JoinHostPort(cmp.Or(host, "localhost"), strconv.Itoa(port)))
	if err != nil {
		return "", fmt.Errorf("it %w", err)
	}
	return target, nil
}

// translate returns p as weir runs it.
func (p Proxy) translate(seed *uint64) (config.Proxy, error) {
	address, err := p.address()
	c := config.Proxy{Name: p.Name, Listen: address, Rules: p.rules}
	c.Up.AlwaysClose, c.Down.AlwaysClose = true, true
	if p.udp() {
		c.Protocol = config.UDP
	}
	if seed != nil {
		c.Seed = new(*seed ^ xxhash.Sum64String(p.Name))
	}
	var unusable error
	if c.Upstream, unusable = p.target(); unusable != nil {
		// Toxiproxy takes any text, and then fails each connection. This is never dialed.
		c.Upstream, c.Up.State = "upstream.invalid:1", fault.Reset
	}
	return c, err
}
