package cluster

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// newClient returns a client of the servers that hold the keys. It has not connected
// yet, and its calls end with their contexts.
func (l *locator) newClient(t topology) redis.UniversalClient {
	switch t.mode {
	case clusterMode:
		return l.newClusterClient(t)
	case sentinelMode:
		return clientAt(t.masters[0], l.url.master)
	default:
		return clientAt(t.entry, l.url.entry)
	}
}

func clientAt(address string, options redis.Options) *redis.Client {
	options.Addr = address
	return redis.NewClient(&options)
}

func (l *locator) newClusterClient(t topology) *redis.ClusterClient {
	node := l.url.entry
	node.DB = 0 // a Redis Cluster has no other
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:     t.masters,
		NewClient: func(o *redis.Options) *redis.Client { return clientAt(o.Addr, node) },
		// The client is told only of masters that hold slots. On its own it would also list
		// replicas and masters that have been replaced, and fail to load scripts on dead ones.
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) { return l.known().slots, nil },
		// Every call names its one key, so the client need not fetch the command table.
		DisableRoutingPolicies: true,
		// The cluster client uses these itself, for pipelines.
		Protocol:                 node.Protocol,
		ReadTimeout:              node.ReadTimeout,
		WriteTimeout:             node.WriteTimeout,
		ContextTimeoutEnabled:    node.ContextTimeoutEnabled,
		MaintNotificationsConfig: node.MaintNotificationsConfig,
	})
}
