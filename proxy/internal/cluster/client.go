package cluster

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// newClient returns a client for the servers that hold the keys. The client connects on
// first use, and each call ends at the deadline of its context.
func (u redisURL) newClient(t topology) redis.UniversalClient {
	switch t.mode {
	case clusterMode:
		return newClusterClient(t.seed, u.seed)
	case sentinelMode:
		return clientAt(t.masters[0], u.master)
	default:
		return clientAt(t.seed, u.seed)
	}
}

func clientAt(address string, options redis.Options) *redis.Client {
	options.Addr = address
	return redis.NewClient(&options)
}

// newClusterClient returns a client that discovers the nodes from the seed node, and
// connects to each node with the given options.
func newClusterClient(seed string, node redis.Options) *redis.ClusterClient {
	node.DB = 0 // A Redis Cluster has only database 0.
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:     []string{seed},
		NewClient: func(o *redis.Options) *redis.Client { return clientAt(o.Addr, node) },
		// Every call names its one key, so the client need not fetch the command table.
		DisableRoutingPolicies: true,
		// The cluster client uses these options itself, for pipelines and to choose a node's port.
		TLSConfig:                node.TLSConfig,
		Protocol:                 node.Protocol,
		ReadTimeout:              node.ReadTimeout,
		WriteTimeout:             node.WriteTimeout,
		ContextTimeoutEnabled:    node.ContextTimeoutEnabled,
		MaintNotificationsConfig: node.MaintNotificationsConfig,
	})
}

// loadScripts loads the scripts that [store.exchange] calls on each server that holds keys.
func loadScripts(ctx context.Context, client redis.UniversalClient, t topology) error {
	cluster, isCluster := client.(*redis.ClusterClient)
	if !isCluster {
		return loadScriptsOn(ctx, client)
	}
	// The cluster client's own ScriptLoad fails whenever any node is down, even a replica.
	return cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		if slices.Contains(t.masters, master.Options().Addr) {
			return loadScriptsOn(ctx, master)
		}
		// A master that has been replaced stays listed for as long as it is down. It holds
		// no hash slots, so it gets a short timeout and its failure is ignored.
		ctx, cancel := context.WithTimeout(ctx, replyTimeout)
		defer cancel()
		_ = loadScriptsOn(ctx, master)
		return nil
	})
}

func loadScriptsOn(ctx context.Context, server redis.Scripter) error {
	if err := leaseScript.Load(ctx, server).Err(); err != nil {
		return err
	}
	return membershipScript.Load(ctx, server).Err()
}
