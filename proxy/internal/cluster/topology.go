package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A mode is the kind of a Redis server, as the server reports it in its reply to HELLO.
type mode string

const (
	standaloneMode mode = "standalone"
	clusterMode    mode = "cluster"
	sentinelMode   mode = "sentinel"
)

// A topology describes a Redis deployment, as one of its servers has reported it.
type topology struct {
	mode mode
	seed string // This is the address of the server that reported.
	// masters are the servers that hold the keys, sorted. A Sentinel names exactly one master.
	masters []string
	// peers are the nodes of a Redis Cluster or the other Sentinels, which can be queried too.
	peers      []string
	masterName string // The Sentinels know the master by this name.
}

// queryTopology asks the server at an address for its mode, and for the servers that hold the keys.
func (u redisURL) queryTopology(ctx context.Context, address string) (topology, error) {
	options := u.seed
	options.DB = 0 // Only a standalone server has other databases.
	t, err := u.queryTopologyWith(ctx, address, options)
	if redis.IsAuthError(err) {
		// The credentials may be meant for the master, since a Sentinel often needs none.
		options.Username, options.Password = "", ""
		if retried, err := u.queryTopologyWith(ctx, address, options); err == nil && retried.mode == sentinelMode {
			return retried, nil
		}
	}
	return t, err
}

func (u redisURL) queryTopologyWith(ctx context.Context, address string, options redis.Options) (topology, error) {
	client := clientAt(address, options)
	defer client.Close()
	// go-redis does not interrupt a read when its context is cancelled.
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()

	hello := redis.NewMapStringInterfaceCmd(ctx, "hello", 2)
	err := client.Process(ctx, hello)
	_, isServerError := errors.AsType[redis.Error](err)
	if err != nil && (!isServerError || redis.IsAuthError(err)) {
		return topology{}, err
	}
	announced, _ := hello.Val()["mode"].(string)
	switch cmp.Or(mode(announced), u.impliedMode()) {
	case clusterMode:
		return queryClusterNode(ctx, client)
	case sentinelMode:
		return querySentinel(ctx, client, u.masterName)
	default:
		return topology{mode: standaloneMode, seed: address, masters: []string{address}}, nil
	}
}

// impliedMode infers the mode from the URL, for a server without HELLO, such as Redis 5 or a proxy.
func (u redisURL) impliedMode() mode {
	switch {
	case u.masterName != "":
		return sentinelMode
	case len(u.addresses) > 1:
		return clusterMode
	default:
		return standaloneMode
	}
}

func queryClusterNode(ctx context.Context, node *redis.Client) (topology, error) {
	t := topology{mode: clusterMode, seed: node.Options().Addr}
	slots, err := node.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6 has no CLUSTER SHARDS, and in Redis 7 that lists dead masters
	if err != nil {
		return t, err
	}
	for _, slot := range slots {
		for i, n := range slot.Nodes {
			address := nodeAddress(n.Addr, t.seed)
			t.peers = append(t.peers, address)
			if i == 0 { // The master is listed before its replicas.
				t.masters = append(t.masters, address)
			}
		}
	}
	if t.masters == nil {
		return t, fmt.Errorf("the Redis Cluster node at %s knows of no slots", t.seed)
	}
	t.masters, t.peers = sortedSet(t.masters), sortedSet(t.peers)
	return t, nil
}

// nodeAddress returns the address to dial for a node that the seed server has announced.
// The seed's host replaces a missing host, and the loopback address of a remote machine.
// The seed's port replaces port 0, which some servers announce if they only speak TLS.
func nodeAddress(announced, seed string) string {
	host, port, _ := net.SplitHostPort(announced)
	seedHost, seedPort, _ := net.SplitHostPort(seed)
	if host == "" || isLoopback(host) && !isLoopback(seedHost) {
		host = seedHost
	}
	if port == "0" {
		port = seedPort
	}
	return net.JoinHostPort(host, port)
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func sortedSet(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}

// querySentinel asks a Sentinel for the named master, or for its only master if name is empty.
func querySentinel(ctx context.Context, sentinel *redis.Client, name string) (t topology, err error) {
	t = topology{mode: sentinelMode, seed: sentinel.Options().Addr, masterName: name}
	if name == "" {
		if t.masterName, err = queryOnlyMaster(ctx, sentinel); err != nil {
			return t, err
		}
	}
	master, err := sentinel.Do(ctx, "sentinel", "get-master-addr-by-name", t.masterName).StringSlice()
	if err != nil && !errors.Is(err, redis.Nil) {
		return t, err
	} else if len(master) != 2 {
		return t, fmt.Errorf("the Sentinel at %s watches no master named %q", t.seed, t.masterName)
	}
	t.masters = []string{net.JoinHostPort(master[0], master[1])}
	others := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", t.masterName)
	err = sentinel.Process(ctx, others)
	for _, other := range others.Val() {
		t.peers = append(t.peers, net.JoinHostPort(other["ip"], other["port"]))
	}
	return t, err
}

// queryOnlyMaster returns the name of the only master that a Sentinel watches.
func queryOnlyMaster(ctx context.Context, sentinel *redis.Client) (string, error) {
	masters := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "masters")
	if err := sentinel.Process(ctx, masters); err != nil {
		return "", err
	}
	var names []string
	for _, master := range masters.Val() {
		names = append(names, master["name"])
	}
	switch address := sentinel.Options().Addr; len(names) {
	case 0:
		return "", fmt.Errorf("the Sentinel at %s watches no master", address)
	case 1:
		return names[0], nil
	default:
		return "", fmt.Errorf("the Sentinel at %s watches several masters (%s): add ?master_name=NAME to the URL",
			address, strings.Join(sortedSet(names), ", "))
	}
}
