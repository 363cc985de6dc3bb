package config

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/weir/weir/internal/redisurl"
	"github.com/weir/weir/shaper/admit"
)

const (
	// DefaultCluster is the name of one that has none.
	DefaultCluster = "weir"
	// redisVariable is the environment variable that a file's cluster.redis gives way to.
	redisVariable = "WEIR_REDIS"

	maxInstances = 1000
)

// A Cluster is the instances that share limits. The zero value is none.
type Cluster struct {
	Redis RedisURL
	Name  string
	// Instances is what divides each limit until Redis first answers.
	Instances int
}

// A RedisURL is redis:// or rediss://. Its password does not show when it is printed.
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

func ifClustered(show func(Cluster) string) func(*Config) string {
	return func(c *Config) string { return unless(c.Cluster == Cluster{}, show(c.Cluster)) }
}

var clusterKeys = []key[Config]{
	{
		"cluster.redis", "",
		// The parser accepts anything, because its error would quote the password. clusterProblems checks the URL.
		field(func(c *Config) *RedisURL { return &c.Cluster.Redis }, unrestricted(func(text string) (RedisURL, error) { return RedisURL(strings.TrimSpace(text)), nil })),
		ifClustered(func(c Cluster) string { return c.Redis.String() }),
	},
	{
		"cluster.name", "", field(func(c *Config) *string { return &c.Cluster.Name }, tableNames),
		ifClustered(func(c Cluster) string { return path{cmp.Or(c.Name, DefaultCluster)}.String() }),
	},
	{
		"cluster.instances", "", field(func(c *Config) *int { return &c.Cluster.Instances }, counts(maxInstances)),
		ifClustered(func(c Cluster) string { return fmt.Sprint(c.Instances) }),
	},
}

// clusterKey is that of a proxy or a link.
func clusterKey[T any](at func(*T) *bool) key[T] {
	return key[T]{"cluster", "", field(at, booleans), func(of *T) string { return unless(!*at(of), "true") }}
}

var linkOwnKeys = []key[Link]{clusterKey(func(l *Link) *bool { return &l.Cluster })}

// readRedisVariable lets the environment win in a file that has a cluster.
func (b *builder) readRedisVariable() {
	_, table := b.lines["cluster"]
	c := &b.config.Cluster
	if table || *c != (Cluster{}) {
		c.Redis, c.Name = cmp.Or(RedisURL(strings.TrimSpace(os.Getenv(redisVariable))), c.Redis), cmp.Or(c.Name, DefaultCluster)
	}
}

func (c *Config) clusterProblems() (all []problem) {
	joins, used := c.Cluster != Cluster{}, false
	check := func(h holder, clustered bool) {
		ch, traced := checker{h.path, &all}, slices.ContainsFunc(*h.rules, func(r Rule) bool { return r.sets("trace") })
		used = used || clustered
		ch.absent(clustered && !joins, "needs a [cluster] table, with redis and instances", "cluster")
		ch.check(clustered && (traced || h.up.Trace != nil || h.down.Trace != nil), "cannot share a trace: use a rate, or remove this", "cluster")
		ch.check(clustered && h.proxy != nil && h.proxy.Admit.Algorithm != admit.TokenBucket,
			`must be "token-bucket" with cluster = true: only that one is counted across instances`, "admit", "algorithm")
	}
	for i := range c.Proxies {
		check(c.Proxies[i].holder(), c.Proxies[i].Cluster)
	}
	for i := range c.Links {
		check(c.Links[i].holder(), c.Links[i].Cluster)
	}
	if !joins {
		return all
	}
	ch := checker{path{"cluster"}, &all}
	ch.absent(!used, "nothing is shared: give a proxy or a link cluster = true, or remove this table")
	ch.absent(c.Cluster.Instances == 0, "is required: give how many run, for each divides its limits by that until Redis answers", "instances")
	ch.absent(c.Cluster.Redis == "", `is required: give it like "redis://127.0.0.1:6379/0", or set `+redisVariable, "redis")
	if err := redisurl.Check(string(c.Cluster.Redis)); err != nil && c.Cluster.Redis != "" {
		ch.check(true, unless(os.Getenv(redisVariable) == "", redisVariable+" ")+err.Error(), "redis")
	}
	return all
}
