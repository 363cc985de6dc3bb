// Package cluster enforces limits across several instances of weir, through Redis.
//
// A rate limit is divided by leases. In each round, an instance reports to Redis what its
// buckets need, and Redis leases it a max-min fair share of each limit. The buckets then
// run at those rates locally, so no data ever waits for Redis. While Redis is unavailable,
// each instance falls back to an even split: the limit divided by the number of instances.
//
// An admission limit is not divided. It is a token bucket in Redis, from which each new
// connection takes a token.
//
// The files, from the top layer down:
//
//   - member.go has [Member], the entry point, and its status.
//   - round.go has the member's goroutine, which sends requests and applies the grants.
//   - lease.go decides when one bucket renews its lease, and at what rate the bucket runs.
//   - demand.go estimates what one bucket needs.
//   - admitter.go has the admission limit, and setting.go finds its lowest configured value.
//   - store.go calls the scripts that run in Redis: lease.lua, membership.lua and admit.lua.
//   - url.go, topology.go, locator.go and client.go find and connect to the Redis servers,
//     which may be a standalone server, a Redis Cluster, or a master behind Sentinels.
package cluster
