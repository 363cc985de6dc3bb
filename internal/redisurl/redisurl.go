// Package redisurl parses and checks the URL of a Redis server without linking a Redis
// client, so that package config can validate the URL. It accepts the same paths and
// options as ParseURL of go-redis. A test in proxy/internal/cluster compares the two.
package redisurl

import (
	"errors"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These errors quote nothing of the URL, since any part may be a piece of the password.
var (
	errNotAURL = errors.New(`is not a URL like "redis://127.0.0.1:6379/0" or "rediss://user:password@host"; ` +
		`in a password, write / ? # and % as %2F %3F %23 and %25`)
	errBadOption = errors.New("has a path that is no database number, or an unknown option; in a password, write / and ? as %2F and %3F")
	errBadAddr   = errors.New("has an addr option that is not like addr=host:6379")
)

// A URL is a valid Redis URL, split into two parts.
type URL struct {
	// Server is the URL without the Topology options, in the form that go-redis parses.
	Server string
	// Topology holds the options for a Redis Cluster or a Sentinel: addr, master_name,
	// username and password. They are spelt as in go-redis's URLs for those deployments.
	Topology url.Values
}

// Check returns the error that [Parse] would return.
func Check(address string) error {
	_, err := Parse(address)
	return err
}

// Parse validates and splits a redis:// or rediss:// URL. The error never quotes the URL.
func Parse(address string) (URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" {
		return URL{}, errNotAURL
	}
	if database := strings.Trim(u.Path, "/"); database != "" && !isCount(database) {
		return URL{}, errBadOption
	}
	options, topology := u.Query(), url.Values{}
	for _, name := range []string{"addr", "master_name", "username", "password"} {
		if options.Has(name) {
			topology[name] = options[name]
			options.Del(name)
		}
	}
	for name, values := range options {
		isValid := validatorFor(name, options, u.Scheme == "rediss")
		value := values[len(values)-1] // go-redis uses the last value of a repeated option.
		if isValid == nil || value != "" && !isValid(value) {
			return URL{}, errBadOption
		}
	}
	for _, addr := range topology["addr"] {
		if host, port, err := net.SplitHostPort(addr); err != nil || host == "" || port == "" {
			return URL{}, errBadAddr
		}
	}
	u.RawQuery = options.Encode()
	return URL{Server: u.String(), Topology: topology}, nil
}

// validatorFor returns the function that checks the value of a go-redis option. It returns
// nil if the option is unknown, or is not allowed with the other options or without TLS.
func validatorFor(name string, options url.Values, tls bool) func(value string) bool {
	switch {
	case name == "skip_verify" && !tls,
		name == "idle_timeout" && options.Has("conn_max_idle_time"), // These pairs are synonyms.
		name == "max_conn_age" && options.Has("conn_max_lifetime"):
		return nil
	}
	switch name {
	case "client_name", "identity_suffix":
		return func(string) bool { return true }
	case "auth_empty_password", "context_timeout_enabled", "disable_identity", "pool_fifo", "skip_verify":
		return isBool
	case "db", "pool_size", "read_buffer_size", "write_buffer_size":
		return isCount
	case "protocol", "max_retries", "dialer_retries", "min_idle_conns", "max_idle_conns", "max_active_conns",
		"max_concurrent_dials", "pipeline_pool_size", "pipeline_min_idle_conns",
		"pipeline_read_buffer_size", "pipeline_write_buffer_size":
		return isInteger
	case "min_retry_backoff", "max_retry_backoff", "dial_timeout", "read_timeout", "write_timeout", "pool_timeout",
		"conn_max_idle_time", "idle_timeout", "conn_max_lifetime", "max_conn_age",
		"conn_max_lifetime_jitter", "conn_max_lifetime_reap_interval":
		return isDuration
	case "dialer_retry_timeout":
		return func(value string) bool { return isDuration(value) && !strings.HasPrefix(value, "-") }
	default:
		return nil
	}
}

func isBool(value string) bool { return slices.Contains([]string{"true", "false", "1", "0"}, value) }

func isInteger(value string) bool {
	_, err := strconv.Atoi(value)
	return err == nil
}

func isCount(value string) bool {
	n, err := strconv.Atoi(value)
	return err == nil && n >= 0
}

// isDuration accepts a whole number of seconds, or a Go duration such as "500ms".
func isDuration(value string) bool {
	if seconds, err := strconv.ParseInt(value, 10, 64); err == nil {
		return seconds <= int64(math.MaxInt64/time.Second)
	}
	_, err := time.ParseDuration(value)
	return err == nil
}
