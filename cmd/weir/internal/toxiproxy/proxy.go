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

// An apiProxy is a proxy as the API shows it. Copies share the Toxics slice, so that slice is
// never changed in place.
type apiProxy struct {
	Name     string     `json:"name"`
	Listen   string     `json:"listen"`
	Upstream string     `json:"upstream"`
	Enabled  bool       `json:"enabled"`
	Protocol string     `json:"protocol,omitempty"`
	Toxics   []apiToxic `json:"toxics"` // Upstream toxics come first.

	// rules is the translation of Toxics. It is cached so that weir sees the same rules, and
	// knows that they are unchanged, when another proxy changes.
	rules []config.Rule
}

// A proxyChange is a proxy in a request or a file. A field that was left out is nil.
type proxyChange struct {
	Name     string  `json:"name"`
	Listen   *string `json:"listen"`
	Upstream *string `json:"upstream"`
	Enabled  *bool   `json:"enabled"`
	Protocol *string `json:"protocol"`
}

// newProxy returns the proxy that c describes. An error message ends with where, such as
// " at proxy 2".
func newProxy(c proxyChange, where string) (apiProxy, error) {
	if c.Name == "" {
		return apiProxy{}, missingField("name" + where)
	}
	return apiProxy{Name: c.Name, Enabled: true, Toxics: []apiToxic{}}.with(c, where)
}

// with returns a copy of p with a change applied, and checks that the result is valid.
func (p apiProxy) with(c proxyChange, where string) (apiProxy, error) {
	p.Listen = *cmp.Or(c.Listen, &p.Listen)
	p.Upstream = *cmp.Or(c.Upstream, &p.Upstream)
	p.Enabled = *cmp.Or(c.Enabled, &p.Enabled)
	p.Protocol = *cmp.Or(c.Protocol, &p.Protocol)
	switch {
	case p.Upstream == "":
		return p, missingField("upstream" + where)
	case p.network() != "tcp" && !p.isUDP():
		return p, badBody(errors.New(`protocol must be "tcp" or "udp"` + where))
	case p.isUDP() && slices.ContainsFunc(p.Toxics, func(t apiToxic) bool { return tcpOnly[t.Type] }):
		return p, badBody(errors.New("the proxy has a toxic that works only with TCP"))
	}
	return p, nil
}

func (p apiProxy) network() string { return cmp.Or(p.Protocol, "tcp") }
func (p apiProxy) isUDP() bool     { return p.Protocol == "udp" }

// toxicIndex returns the index of the named toxic, or -1.
func (p apiProxy) toxicIndex(name string) int {
	return slices.IndexFunc(p.Toxics, func(t apiToxic) bool { return t.Name == name })
}

// withToxics returns a copy of p with the given toxics. It sorts and keeps the slice.
func (p apiProxy) withToxics(toxics []apiToxic) apiProxy {
	slices.SortStableFunc(toxics, func(a, b apiToxic) int { return cmp.Compare(b.direction(), a.direction()) })
	p.Toxics, p.rules = toxics, nil
	for _, t := range toxics {
		p.rules = append(p.rules, t.rules()...)
	}
	return p
}

// listenAddress resolves p's listen address. The IP address is nil for a wildcard.
func (p apiProxy) listenAddress() (*net.TCPAddr, error) {
	at, err := net.ResolveTCPAddr("tcp", p.Listen)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: p.network(), Err: err}
	}
	if at.IP.IsUnspecified() {
		at.IP = nil // As in package net, 0.0.0.0 and :: both listen on IPv4 and IPv6.
	}
	return at, nil
}

// differs reports whether a request for q restarts p, by the rule of Toxiproxy 2.12: q's
// listen address is resolved, and then compared as text with the one that p shows. A proxy
// on all addresses shows "[::]:P", so asking again for "0.0.0.0:P" or ":P" restarts it.
// Test suites rely on that to clear its toxics.
func (p apiProxy) differs(q apiProxy) (bool, error) {
	at, err := net.ResolveTCPAddr("tcp", q.Listen)
	if err != nil {
		return false, err
	}
	return p.Listen != at.String() || p.Upstream != q.Upstream || p.network() != q.network(), nil
}

// keepsRunningAs reports whether p's listener and connections outlast a change to q.
func (p apiProxy) keepsRunningAs(q apiProxy) bool {
	if !p.Enabled || !q.Enabled {
		return false
	}
	differs, err := p.differs(q)
	return err == nil && !differs
}

// upstreamAddress returns p's upstream in the form that weir's configuration needs.
func (p apiProxy) upstreamAddress() (string, error) {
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

// toConfig translates p into weir's configuration. Each proxy derives a seed of its own from
// seed, unless seed is nil.
func (p apiProxy) toConfig(seed *uint64) (config.Proxy, error) {
	address, err := p.listenAddress()
	if err != nil {
		return config.Proxy{}, err
	}
	c := config.Proxy{Name: p.Name, Listen: address.String(), Rules: p.rules}
	c.Up.CloseWithFIN, c.Down.CloseWithFIN = true, true
	if p.isUDP() {
		c.Protocol = config.UDP
	}
	if seed != nil {
		c.Seed = new(*seed ^ xxhash.Sum64String(p.Name))
	}
	var unusable error
	if c.Upstream, unusable = p.upstreamAddress(); unusable != nil {
		// Toxiproxy accepts any text as an upstream, and then fails each connection. The reset
		// state does the same, so this placeholder address is never dialed.
		c.Upstream, c.Up.State = "upstream.invalid:1", fault.Reset
	}
	return c, nil
}
