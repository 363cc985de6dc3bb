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
	// ipv4Pattern matches text that is meant as an IPv4 address, even if it is not a valid one.
	ipv4Pattern = regexp.MustCompile(`^[0-9.]+$`)
)

// parseListen reads host:port, :port for every interface, or a bare port on loopback.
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
		return "", fmt.Errorf(`has no host: for this host, write "127.0.0.1:%d"`, port)
	}
	_, port, err := splitAddress(text)
	if err == nil && port == 0 {
		err = errors.New("has port 0: write the port that the upstream listens on")
	}
	return text, err
}

// parseUpstreams reads one upstream, or a ring as a list or as text with commas.
func parseUpstreams(in input) (func(*Proxy), error) {
	all := in.items
	if all == nil && in.text == "" {
		return nil, errors.New(`is empty: write it like "app.internal:80"`)
	} else if all == nil {
		all = strings.Split(in.text, ",")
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

// validUpstreams refuses spellings that the parser would have normalized, such as "Forward".
// Proxy.check reports the addresses that do not parse at all.
func validUpstreams(p *Proxy) bool {
	return !slices.ContainsFunc(p.Upstreams(), func(text string) bool {
		parsed, err := ParseUpstream(text)
		return err == nil && parsed != text
	})
}

func formatUpstreams(p *Proxy) string { return strings.Join(p.Upstreams(), ", ") }

// splitAddress reads host:port. Its errors suggest a fix for the common mistakes.
func splitAddress(text string) (host string, port uint16, err error) {
	if u, err := url.Parse(text); err == nil && u.Hostname() != "" {
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme], "PORT")
		return "", 0, fmt.Errorf("is a URL: write host and port alone, %q", net.JoinHostPort(u.Hostname(), port))
	}
	host, service, err := net.SplitHostPort(text)
	switch {
	case err != nil && strings.Count(text, ":") > 1 && !strings.HasPrefix(text, "["):
		return "", 0, errors.New(`needs brackets around an IPv6 address, and a port: write it like "[::1]:8080"`)
	case err != nil:
		return "", 0, errors.New(`is not host:port: write it like "127.0.0.1:8080"`)
	}
	number, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return "", 0, errors.New("must end in a port from 1 to 65535")
	}
	if _, err := netip.ParseAddr(host); err != nil && host != "" && (!hostPattern.MatchString(host) || ipv4Pattern.MatchString(host)) {
		if host == "*" {
			return "", 0, fmt.Errorf(`has no valid host: to listen on every interface, write ":%d"`, number)
		}
		return "", 0, errors.New("has no valid host: write a name or an IP address before the port")
	}
	return host, uint16(number), nil
}

// literalAddress returns the IP address and port in host:port. It reports false if the
// address is invalid, or if finding the IP address would take a DNS lookup.
func literalAddress(address string) (netip.AddrPort, bool) {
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

// Reach says in words which hosts can connect to a listen address.
func Reach(listen string) string {
	if isLoopback(listen) {
		return "this host only"
	}
	return "other hosts too"
}

// ListenAddress returns Listen as host:port, even if Listen is a bare port.
func (p *Proxy) ListenAddress() string {
	address, _ := parseListen(p.Listen) // Validate reports the error.
	return address
}

func isLoopback(address string) bool {
	addr, ok := literalAddress(address)
	return ok && addr.Addr().IsLoopback()
}

// prefixesField returns the binding of a key that holds addresses and CIDRs.
func prefixesField[T any](at func(*T) *[]netip.Prefix) binding[T] {
	return binding[T]{
		parse: func(in input) (func(*T), error) {
			all, err := parsePrefixes(in.text + strings.Join(in.items, " "))
			return func(t *T) { *at(t) = all }, err
		},
		valid:     func(t *T) bool { return !slices.ContainsFunc(*at(t), matchesNobody) },
		isSet:     func(t *T) bool { return *at(t) != nil },
		format:    func(t *T) string { return joinPrefixes(*at(t), ", ") },
		takesList: true,
	}
}

// parsePrefixes reads addresses and CIDRs that are separated by commas or spaces.
func parsePrefixes(text string) (all []netip.Prefix, err error) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		prefix, err := netip.ParsePrefix(word)
		if addr, addrErr := netip.ParseAddr(word); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if prefix.Addr().Is4In6() { // Users may copy an IPv4-mapped address from a log.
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
	return all, nil
}

// matchesNobody reports whether a prefix is invalid or IPv4-mapped. Client addresses are
// unmapped before they are matched, so a mapped prefix never matches.
func matchesNobody(p netip.Prefix) bool { return !p.IsValid() || p.Masked().Addr().Is4In6() }

func joinPrefixes(prefixes []netip.Prefix, separator string) string {
	words := make([]string, len(prefixes))
	for i, p := range prefixes {
		words[i] = p.String()
	}
	return strings.Join(words, separator)
}
