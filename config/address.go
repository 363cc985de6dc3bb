package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	hostPattern = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)
	// dotted matches what is meant for an IPv4 address, whether or not it is one.
	dotted = regexp.MustCompile(`^[0-9.]+$`)
)

// parseListen reads host:port, :port for every interface, or a port of loopback.
func parseListen(text string) (string, error) {
	text = strings.TrimSpace(text)
	if text != "" && strings.Trim(text, "0123456789") == "" {
		text = "127.0.0.1:" + text
	}
	_, _, err := splitAddress(text)
	return text, err
}

// ParseUpstream reads host:port, or "forward".
func ParseUpstream(text string) (string, error) {
	if isWord(text, Forward) {
		return Forward, nil
	}
	text = strings.TrimSpace(text)
	if port, err := strconv.ParseUint(strings.TrimPrefix(text, ":"), 10, 16); err == nil {
		return "", fmt.Errorf(`has no host: for this one, write "127.0.0.1:%d"`, port)
	}
	_, port, err := splitAddress(text)
	if err == nil && port == 0 {
		err = errors.New("has port 0: write the port that the upstream listens on")
	}
	return text, err
}

// parseUpstreams reads one upstream or a ring.
func parseUpstreams(v value) (func(*Proxy), error) {
	all := v.items
	if v.items == nil && v.text == "" {
		return nil, errors.New(`is empty: write it like "app.internal:80"`)
	} else if v.items == nil {
		all = strings.Split(v.text, ",")
	}
	ring := make([]string, len(all))
	for i, text := range all {
		var err error
		if ring[i], err = ParseUpstream(text); err != nil {
			return nil, fmt.Errorf("%s %w", quote(text), err)
		}
	}
	if len(ring) == 1 {
		return func(p *Proxy) { p.Upstream = ring[0] }, nil
	}
	return func(p *Proxy) { p.Ring = ring }, nil
}

// validUpstreams refuses spellings that only the parser tidies up, such as "Forward".
// Proxy.problems explains the addresses that do not parse at all.
func validUpstreams(p *Proxy) bool {
	return !slices.ContainsFunc(p.Upstreams(), func(text string) bool {
		parsed, err := ParseUpstream(text)
		return err == nil && parsed != text
	})
}

func splitAddress(text string) (host string, port uint16, err error) {
	if u, err := url.Parse(text); err == nil && u.Hostname() != "" {
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme], "PORT")
		return "", 0, fmt.Errorf("is a URL: write host and port alone, %q", net.JoinHostPort(u.Hostname(), port))
	}
	host, service, err := net.SplitHostPort(text)
	switch {
	case err != nil && strings.Count(text, ":") > 1 && !strings.HasPrefix(text, "["):
		return "", 0, errors.New(`needs brackets round an IPv6 address, and a port: write it like "[::1]:8080"`)
	case err != nil:
		return "", 0, errors.New(`is not host:port: write it like "127.0.0.1:8080"`)
	}
	number, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return "", 0, errors.New("must end in a port from 1 to 65535")
	}
	if _, err := netip.ParseAddr(host); err != nil && host != "" && (!hostPattern.MatchString(host) || dotted.MatchString(host)) {
		if host == "*" {
			return "", 0, fmt.Errorf(`has no valid host: to listen on every interface, write ":%d"`, number)
		}
		return "", 0, errors.New("has no valid host: write a name or an IP address before the port")
	}
	return host, uint16(number), nil
}

// literal returns a valid address as far as it is known without a lookup.
func literal(address string) (netip.AddrPort, bool) {
	host, port, err := splitAddress(address)
	switch {
	case host == "":
		host = "::"
	case strings.EqualFold(host, "localhost"):
		host = "127.0.0.1"
	}
	addr, _ := netip.ParseAddr(host)
	return netip.AddrPortFrom(addr.Unmap(), port), err == nil && addr.IsValid()
}

// Reach says who can connect to a listen address.
func Reach(listen string) string {
	if isLoopback(listen) {
		return "this host only"
	}
	return "other hosts too"
}

// ListenAddress returns Listen as host:port, also where it is a bare port.
func (p *Proxy) ListenAddress() string {
	address, _ := parseListen(p.Listen) // Validate reports the error
	return address
}

func isLoopback(address string) bool {
	addr, ok := literal(address)
	return ok && addr.Addr().IsLoopback()
}

func takesList(key string) bool {
	return slices.Contains([]string{"upstream", "allow", "deny", "from", "accept_proxy_protocol"}, key)
}

// prefixes returns the binding of addresses and CIDRs: a list, or a text with
// commas between them.
func prefixes[T any](at func(*T) *[]netip.Prefix) binding[T] {
	parse := func(v value) (func(*T), error) {
		var all []netip.Prefix
		for word := range strings.FieldsSeq(strings.ReplaceAll(v.text+strings.Join(v.items, " "), ",", " ")) {
			prefix, err := netip.ParsePrefix(word)
			if addr, isAddr := netip.ParseAddr(word); isAddr == nil {
				prefix, err = addr.Prefix(addr.BitLen())
			}
			if prefix.Addr().Is4In6() { // as logs may show an IPv4 client
				prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
			}
			if err != nil || !prefix.IsValid() {
				return nil, fmt.Errorf(`%s is not an address or a CIDR: write it like "10.1.2.3" or "10.1.0.0/16"`, quote(word))
			}
			all = append(all, prefix.Masked())
		}
		if all == nil {
			return nil, errors.New(`is empty, which could mean everyone or no one: list addresses like "10.1.0.0/16", or leave the key out`)
		}
		return func(to *T) { *at(to) = all }, nil
	}
	return binding[T]{parse, func(in *T) bool { return validPrefixes(*at(in)) }}
}
