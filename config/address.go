package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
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

func parseUpstream(text string) (string, error) {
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
	if addr, ok := literal(listen); ok && addr.Addr().IsLoopback() {
		return "this host only"
	}
	return "other hosts too"
}

// ListenAddress returns Listen as host:port, also where it is a bare port.
func (p *Proxy) ListenAddress() string {
	address, _ := parseListen(p.Listen) // Validate reports the error
	return address
}
