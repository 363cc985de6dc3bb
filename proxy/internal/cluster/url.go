package cluster

import (
	"cmp"
	"errors"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/weir/weir/internal/redisurl"
)

// defaultPoolSize is the most connections that a Redis client opens to one server.
const defaultPoolSize = 32

// A redisURL says how to reach a standalone Redis server, a Redis Cluster or a Sentinel.
// The kind of deployment is not known until a server answers.
type redisURL struct {
	// addresses are the URL's host, followed by the values of its addr options.
	addresses []string
	// masterName selects one of the masters that a Sentinel watches. It may be empty.
	masterName string
	// seed has the options and credentials for the servers at the addresses.
	seed redis.Options
	// master has the options and credentials for a master that a Sentinel names.
	master redis.Options
}

func parseURL(address string) (redisURL, error) {
	u, err := redisurl.Parse(address)
	if err != nil {
		return redisURL{}, err
	}
	options, err := redis.ParseURL(u.Server)
	if err != nil {
		// The error of go-redis is dropped because it may quote a piece of the password.
		return redisURL{}, errors.New("the Redis client does not accept the URL")
	}
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.MaxRetries, options.DialerRetries = -1, 1 // The next round is the retry.
	options.ContextTimeoutEnabled = true
	options.PoolSize = cmp.Or(options.PoolSize, defaultPoolSize)

	master := *options
	if u.Topology.Has("username") || u.Topology.Has("password") {
		master.Username, master.Password = u.Topology.Get("username"), u.Topology.Get("password")
	}
	return redisURL{
		addresses:  append([]string{options.Addr}, u.Topology["addr"]...),
		masterName: u.Topology.Get("master_name"),
		seed:       *options,
		master:     master,
	}, nil
}
