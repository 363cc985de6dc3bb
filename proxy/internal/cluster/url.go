package cluster

import (
	"cmp"
	"errors"
	"net"
	"net/url"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// defaultPoolSize is the most connections that a client has to one Redis server.
const defaultPoolSize = 32

// CheckURL returns what is wrong with a URL, without showing it.
func CheckURL(address string) error {
	_, err := parseURL(address)
	return err
}

// A redisURL says how to reach a single Redis server, a Redis Cluster or a Sentinel.
// Which of them it is shows only when a server answers.
type redisURL struct {
	// addresses are the URL's host, and then its addr options.
	addresses []string
	// masterName picks one of the masters that a Sentinel watches. It may be empty.
	masterName string
	// entry has the credentials for the servers at the addresses.
	entry redis.Options
	// master has the credentials for a master that a Sentinel names.
	master redis.Options
}

// These errors quote nothing of the URL, since any part may be a piece of the password.
var (
	errNotAURL = errors.New(`is not a URL like "redis://127.0.0.1:6379/0" or "rediss://user:password@host"; ` +
		`in a password, write / ? # and % as %2F %3F %23 and %25`)
	errBadOption = errors.New("has a path that is no database number, or an unknown option; in a password, write / and ? as %2F and %3F")
	errBadAddr   = errors.New("has an addr option that is not like addr=host:6379")
)

func parseURL(address string) (redisURL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" {
		return redisURL{}, errNotAURL
	}
	// These options are spelt as in go-redis's URLs for a Cluster and a Sentinel.
	query, common := u.Query(), u.Query()
	for _, name := range []string{"addr", "master_name", "username", "password"} {
		common.Del(name)
	}
	u.RawQuery = common.Encode()
	options, err := redis.ParseURL(u.String())
	if err != nil {
		return redisURL{}, errBadOption
	}
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.MaxRetries, options.DialerRetries, options.ContextTimeoutEnabled = -1, 1, true
	options.PoolSize = cmp.Or(options.PoolSize, defaultPoolSize)

	parsed := redisURL{addresses: []string{options.Addr}, masterName: query.Get("master_name"), entry: *options, master: *options}
	for _, extra := range query["addr"] {
		if host, port, err := net.SplitHostPort(extra); err != nil || host == "" || port == "" {
			return redisURL{}, errBadAddr
		}
		parsed.addresses = append(parsed.addresses, extra)
	}
	if query.Has("username") || query.Has("password") {
		parsed.master.Username, parsed.master.Password = query.Get("username"), query.Get("password")
	}
	return parsed, nil
}
