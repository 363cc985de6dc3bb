package cluster

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/probe"
)

// hourlyInterval is so long that no token is refilled during a test.
const hourlyInterval = float64(time.Hour / time.Microsecond)

func openStore(t *testing.T, url string) *store {
	t.Helper()
	return newStores(t, url, 1)[0]
}

// useAllScripts takes and releases leases, and takes tokens, on enough keys to reach every
// node of a Redis Cluster.
func useAllScripts(t *testing.T, s *store) {
	t.Helper()
	for i := range 12 {
		key := fmt.Sprint("key", i)
		if r := mustRequest(t, s, request{key: key, limit: 10, need: 4}); r.instances != 1 || r.grants[0] != (grant{4, 4, 10, 1}) {
			t.Errorf("got %+v", r)
		}
		mustRequest(t, s, request{key: key})
		if taken, err := s.takeToken(t.Context(), "admit:"+key, hourlyInterval, 100); !taken || err != nil {
			t.Errorf("no token was taken: %v", err)
		}
	}
	must(t, s.exchange(t.Context(), nil, false).err)
}

func TestTheDocumentedACLSufficesOnASingleServer(t *testing.T) {
	t.Parallel()
	single := startRedis(t)
	addDocumentedUser(t, dataACL, single)
	useAllScripts(t, openStore(t, "redis://"+user+single.address+"/3"))
	wantNothingDenied(t, single)
	single.await(t, "info keyspace", "db3:")

	if err := openStore(t, "redis://weir:wrong@"+single.address).exchange(t.Context(), nil, true).err; !strings.Contains(fmt.Sprint(err), "WRONGPASS") {
		t.Errorf("a wrong password got %v", err)
	}
}

func TestARedisClusterOfOneNodeWorks(t *testing.T) {
	t.Parallel()
	node := startRedisCluster(t, 1, 0)[0]
	useAllScripts(t, openStore(t, "redis://"+node.address+"/0"))
	useAllScripts(t, openStore(t, "redis://127.0.0.1:1?addr="+node.address))
}

func TestANodeIsDialledAtTheAddressThatItAnnounces(t *testing.T) {
	t.Parallel()
	node := startRedisCluster(t, 1, 0)[0]
	s := openStore(t, "redis://"+node.address)
	mustRequest(t, s, request{key: "a"})
	master, err := s.client.(*redis.ClusterClient).MasterForKey(t.Context(), "a")
	must(t, err)
	if got := master.Options().Addr; got != node.address {
		t.Errorf("the client dials %s, want %s", got, node.address)
	}
}

func TestOneNodeLeadsToARedisClusterAndMayThenFail(t *testing.T) {
	t.Parallel()
	nodes := startRedisCluster(t, 3, 2)
	addDocumentedUser(t, dataACL, nodes...)
	s := openStore(t, "redis://"+user+nodes[0].address)
	useAllScripts(t, s)

	nodes[4].Kill()
	s.disconnect()
	useAllScripts(t, s)

	nodes[0].Kill()
	nodes[3].await(t, "role", "master")
	for _, node := range nodes[1:4] {
		node.await(t, "cluster slots", "[0 5460 [127.0.0.1 "+nodes[3].port)
		node.await(t, "cluster info", "cluster_state:ok")
	}
	s.disconnect()
	useAllScripts(t, s)
	wantNothingDenied(t, nodes[1:4]...)
}

func TestATokenFollowsASlotThatMoves(t *testing.T) {
	t.Parallel()
	nodes := startRedisCluster(t, 2, 0)
	addDocumentedUser(t, dataACL, nodes...)
	s := openStore(t, "redis://"+user+nodes[0].address)
	mustRequest(t, s, request{key: "a"})
	_, err := s.takeToken(t.Context(), "so that the client learns the slots", hourlyInterval, 1)
	must(t, err)

	const key = "{b}" // Redis hashes only the text in braces, which gives a hash slot of the first node.
	slot, to := nodes[0].do(t, "cluster keyslot", key), nodes[1].do(t, "cluster myid")
	nodes[1].do(t, "cluster setslot", slot, "importing", nodes[0].do(t, "cluster myid"))
	nodes[0].do(t, "cluster setslot", slot, "migrating", to)
	if taken, err := s.takeToken(t.Context(), key, hourlyInterval, 1); !taken || err != nil {
		t.Errorf("while the slot moved, the token was not taken: %v", err)
	}
	nodes[1].do(t, "cluster setslot", slot, "node", to)
	nodes[0].do(t, "cluster setslot", slot, "node", to)
	if taken, err := s.takeToken(t.Context(), key, hourlyInterval, 1); taken || err != nil {
		t.Errorf("after the slot had moved, the bucket was not empty: %v", err)
	}
	wantNothingDenied(t, nodes...)
}

// startLossyRelay starts a relay to a server. When loseNext is set, the relay discards the
// next reply and closes that connection.
func startLossyRelay(t *testing.T, to *server, loseNext *atomic.Bool) (address string) {
	t.Helper()
	relay, err := probe.Serve("127.0.0.1:0", probe.Handlers{TCP: func(client *net.TCPConn) {
		upstream, err := net.Dial("tcp", to.address)
		if err != nil {
			return
		}
		defer upstream.Close()
		go func() {
			_, _ = io.Copy(upstream, client)
			_ = upstream.Close()
		}()
		for answer := make([]byte, 1<<16); ; {
			n, err := upstream.Read(answer)
			if err != nil || loseNext.Swap(false) {
				return
			}
			_, _ = client.Write(answer[:n])
		}
	}})
	must(t, err)
	t.Cleanup(relay.Close)
	return relay.Addr
}

func TestALostAnswerCostsOneToken(t *testing.T) {
	t.Parallel()
	for name, target := range map[string]*server{"a single server": startRedis(t), "a Redis Cluster": startRedisCluster(t, 1, 0)[0]} {
		var lose atomic.Bool
		relay := startLossyRelay(t, target, &lose)
		target.do(t, "config set cluster-announce-ip 127.0.0.1 cluster-announce-port", strings.TrimPrefix(relay, "127.0.0.1:"))
		s := openStore(t, "redis://"+relay)
		mustRequest(t, s, request{key: "a"})
		var results []string
		for i := range 4 {
			lose.Store(i == 1)
			taken, err := s.takeToken(t.Context(), "admit", hourlyInterval, 3)
			results = append(results, fmt.Sprint(taken, err))
		}
		if !slices.Equal(results, []string{"true <nil>", "false EOF", "true <nil>", "false <nil>"}) {
			t.Errorf("three tokens on %s went as %q", name, results)
		}
	}
}

func TestASentinelLeadsToItsMasterThroughFailures(t *testing.T) {
	t.Parallel()
	master := startRedis(t)
	replica := startRedis(t, "--replicaof", "127.0.0.1", master.port)
	replica.await(t, "info replication", "master_link_status:up")
	first, second := startSentinel(t, master), startSentinel(t, master)
	addDocumentedUser(t, dataACL, master, replica)
	addDocumentedUser(t, sentinelACL, first, second)
	s := openStore(t, "redis://"+user+first.address+"/2")
	useAllScripts(t, s)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		s.locator.watch(t.Context())
	}()
	t.Cleanup(func() { <-watched })

	// The Sentinel in the URL is killed, and the other Sentinel replaces a master that is still running.
	eventually(t, "the second Sentinel is known", func() bool { return slices.Contains(s.locator.known().peers, second.address) })
	first.Kill()
	eventually(t, "a failover starts", func() bool { return second.admin.Do(t.Context(), "sentinel", "failover", "main").Err() == nil })
	eventually(t, "the new master is known", func() bool { return s.locator.known().masters[0] == replica.address })
	useAllScripts(t, s)
	replica.await(t, "info commandstats", "cmdstat_evalsha")
	wantNothingDenied(t, master, replica, second)

	master.Kill()
	second.Kill()
	s.disconnect()
	useAllScripts(t, s)
}

func TestASentinelMayHaveOtherCredentialsAndSeveralMasters(t *testing.T) {
	t.Parallel()
	master := startRedis(t)
	sentinel := startSentinel(t, master)
	addDocumentedUser(t, dataACL, master)
	master.do(t, "acl setuser default -@scripting")
	earlier := openStore(t, "redis://"+user+sentinel.address)
	useAllScripts(t, earlier)

	sentinel.do(t, "sentinel monitor other 127.0.0.1", startRedis(t).port, "1")
	earlier.disconnect()
	useAllScripts(t, earlier)
	for query, want := range map[string]string{"": "several masters (main, other): add ?master_name=", "?master_name=x": `no master named "x"`} {
		if err := openStore(t, "redis://"+sentinel.address+query).exchange(t.Context(), nil, true).err; !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q got %v", query, err)
		}
	}

	sentinel.do(t, "acl setuser default resetpass >secret")
	useAllScripts(t, openStore(t, "redis://:secret@"+sentinel.address+"?master_name=main&username=weir&password=PASSWORD"))
}

func TestASilentServerIsSkipped(t *testing.T) {
	t.Parallel()
	silent, err := probe.Serve("127.0.0.1:0", probe.Handlers{TCP: func(c *net.TCPConn) { _, _ = io.Copy(io.Discard, c) }})
	must(t, err)
	t.Cleanup(silent.Close)
	useAllScripts(t, openStore(t, "redis://"+silent.Addr+"?addr="+startSentinel(t, startRedis(t)).address))
}

func TestAnAnnouncedAddressIsCompletedFromTheSeed(t *testing.T) {
	for _, c := range []struct{ announced, seed, want string }{
		{"10.0.0.2:7001", "redis:7000", "10.0.0.2:7001"},
		{":7001", "redis:7000", "redis:7001"},
		{"127.0.0.1:7001", "redis:7000", "redis:7001"},
		{"127.0.0.2:7001", "localhost:7000", "127.0.0.2:7001"},
		{"[fd00::2]:0", "redis:7000", "[fd00::2]:7000"},
	} {
		if got := nodeAddress(c.announced, c.seed); got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}
