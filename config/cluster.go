package config

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/weir/weir/internal/redisurl"
	"github.com/weir/weir/shaper/admit"
)

const (
	// DefaultCluster is the default name of a cluster.
	DefaultCluster = "weir"
	// redisVariable is the environment variable that takes precedence over a file's cluster.redis.
	redisVariable = "WEIR_REDIS"

	maxInstances = 1000
)

// A Cluster describes the weir instances that share limits through Redis. The zero value
// means that there is no cluster.
type Cluster struct {
	Redis RedisURL
	Name  string
	// Instances is the expected number of instances. Each instance divides its limits by
	// this number until Redis first answers.
	Instances int
}

// A RedisURL is a redis:// or rediss:// URL. Its password is hidden when it is printed.
type RedisURL string

// String returns the scheme, the host and the database.
func (r RedisURL) String() string {
	u, err := url.Parse(string(r))
	if err != nil || redisurl.Check(string(r)) != nil {
		return Secret(r).String()
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// MarshalText hides the password from logs and JSON.
func (r RedisURL) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// parseRedisURL accepts any text, because a parser's error is printed with the value, which
// may hold a password. checkCluster validates the URL.
func parseRedisURL(text string) (RedisURL, error) { return RedisURL(strings.TrimSpace(text)), nil }

var clusterKeys = keyTable[Config]{
	{name: "cluster.redis", value: field(func(c *Config) *RedisURL { return &c.Cluster.Redis }, unrestricted(parseRedisURL))},
	{name: "cluster.name", value: field(func(c *Config) *string { return &c.Cluster.Name }, names), dependsOn: "cluster.redis", defaultText: DefaultCluster},
	{name: "cluster.instances", value: field(func(c *Config) *int { return &c.Cluster.Instances }, counts(maxInstances))},
}

// complete applies redisVariable and the default name, if the file describes a cluster.
func (c *Cluster) complete(hasTable bool) {
	if hasTable || *c != (Cluster{}) {
		c.Redis = cmp.Or(RedisURL(strings.TrimSpace(os.Getenv(redisVariable))), c.Redis)
		c.Name = cmp.Or(c.Name, DefaultCluster)
	}
}

// checkCluster validates the cluster, and the proxies and links that take part in it.
func (c *Config) checkCluster(root checker) {
	hasCluster, used := c.Cluster != Cluster{}, false
	for _, s := range c.sections() {
		if clustered := s.proxy != nil && s.proxy.Cluster || s.link != nil && s.link.Cluster; !clustered {
			continue
		}
		used = true
		in := root.in(s.path()...)
		hasTrace := s.up.Trace != nil || s.down.Trace != nil || slices.ContainsFunc(*s.rules, func(r Rule) bool { return r.sets("trace") })
		in.addIf(!hasCluster, missingKey, "needs a [cluster] table, with redis and instances", "cluster")
		in.addIf(hasTrace, badValue, "cannot share a trace: use a rate, or remove this key", "cluster")
		in.addIf(s.proxy != nil && s.proxy.Admit.Algorithm != admit.TokenBucket, badValue,
			`must be "token-bucket" with cluster = true: no other algorithm is counted across instances`, "admit", "algorithm")
	}
	if !hasCluster {
		return
	}
	in := root.in("cluster")
	in.addIf(!used, missingKey, "nothing is shared: give a proxy or a link cluster = true, or remove this table")
	in.addIf(c.Cluster.Instances == 0, missingKey, "is required: give the number of instances, by which each divides its limits until Redis answers", "instances")
	if c.Cluster.Redis == "" {
		in.add(problem{kind: missingKey, text: `is required: give it like "redis://127.0.0.1:6379/0", or set ` + redisVariable}, "redis")
	} else if err := redisurl.Check(string(c.Cluster.Redis)); err != nil {
		in.add(problem{text: textIf(os.Getenv(redisVariable) != "", redisVariable+" ") + err.Error()}, "redis")
	}
}
