package cluster

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
)

// This file starts real Redis servers on loopback, for the tests.

func TestMain(m *testing.M) {
	logging.Disable()
	m.Run()
}

// A server is a running redis-server, with a client that may do anything.
type server struct {
	*process.Process
	admin         *redis.Client
	address, port string
	busPort       string // Only a node of a Redis Cluster has a bus port.
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

func freePort(t *testing.T) string {
	t.Helper()
	free, err := probe.Serve("127.0.0.1:0", probe.Handlers{})
	must(t, err)
	free.Close()
	_, port, _ := net.SplitHostPort(free.Addr)
	return port
}

// startServer starts redis-server on a free port. Another socket may take that port first,
// so it tries several times, and calls arguments for each try.
func startServer(t *testing.T, arguments func(*server) []string) *server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("WEIR_TEST_ALL") == "" {
		t.Skip("redis-server is not on PATH")
	}
	for tries := 1; ; tries++ {
		s := &server{port: freePort(t)}
		s.address = "127.0.0.1:" + s.port
		var err error
		if s.Process, err = process.StartRedis(s.address, append(arguments(s), "--dir", t.TempDir())...); err == nil {
			s.admin = redis.NewClient(&redis.Options{Addr: s.address, Protocol: 2})
			t.Cleanup(func() {
				_ = s.admin.Close()
				s.Kill()
			})
			return s
		} else if tries == 5 {
			t.Fatal(err)
		}
	}
}

func startRedis(t *testing.T, args ...string) *server {
	t.Helper()
	return startServer(t, func(*server) []string { return append([]string{"--repl-diskless-sync-delay", "0"}, args...) })
}

// do runs a command whose words are separated by spaces, and returns its answer as text.
func (s *server) do(t *testing.T, command ...string) string {
	t.Helper()
	var args []any
	for word := range strings.FieldsSeq(strings.Join(command, " ")) {
		args = append(args, word)
	}
	answer, err := s.admin.Do(t.Context(), args...).Result()
	must(t, err)
	return fmt.Sprint(answer)
}

// await waits until the answer to a command contains a text.
func (s *server) await(t *testing.T, command, text string) {
	t.Helper()
	eventually(t, command+" says "+text, func() bool { return strings.Contains(s.do(t, command), text) })
}

// startRedisCluster starts a Redis Cluster and returns its nodes, the masters first. All
// replicas replicate the first master.
func startRedisCluster(t *testing.T, masters, replicas int) (nodes []*server) {
	t.Helper()
	const slots = 16384
	for i := range masters + replicas {
		node := startServer(t, func(s *server) []string {
			s.busPort = freePort(t)
			return []string{"--cluster-enabled", "yes", "--cluster-port", s.busPort, "--cluster-node-timeout", "2000", "--repl-diskless-sync-delay", "0"}
		})
		if i < masters {
			node.do(t, fmt.Sprint("cluster addslotsrange ", slots*i/masters, " ", slots*(i+1)/masters-1))
		}
		node.do(t, fmt.Sprint("cluster set-config-epoch ", i+1))
		for _, other := range nodes {
			node.do(t, "cluster meet 127.0.0.1", other.port, other.busPort)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.await(t, "cluster info", "cluster_state:ok")
	}
	for _, replica := range nodes[masters:] {
		replica.do(t, "cluster replicate", nodes[0].do(t, "cluster myid"))
		replica.await(t, "info replication", "master_link_status:up")
		nodes[0].do(t, "publish any message") // A replica is listed only after it has replicated something.
		for _, node := range nodes {
			node.await(t, "cluster slots", " "+replica.port+" ")
		}
	}
	return nodes
}

// startSentinel starts a Sentinel that watches a master under the name "main".
func startSentinel(t *testing.T, master *server) *server {
	t.Helper()
	return startServer(t, func(*server) []string {
		file := filepath.Join(t.TempDir(), "sentinel.conf")
		text := "sentinel monitor main 127.0.0.1 " + master.port + " 1\nsentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n"
		must(t, os.WriteFile(file, []byte(text), 0o600))
		return []string{file, "--sentinel"}
	})
}

// These constants are the positions of the ACLs in docs/cluster.md.
const (
	dataACL = iota
	sentinelACL
)

// user is the userinfo of a URL for the user that the documented ACLs create.
const user = "weir:PASSWORD@"

// addDocumentedUser creates the user with one of the ACLs in docs/cluster.md.
func addDocumentedUser(t *testing.T, acl int, servers ...*server) {
	t.Helper()
	docs, err := os.ReadFile("../../../docs/cluster.md")
	must(t, err)
	for _, s := range servers {
		s.do(t, regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindAllString(string(docs), -1)[acl])
	}
}

func wantNothingDenied(t *testing.T, servers ...*server) {
	t.Helper()
	for _, s := range servers {
		if denied := s.do(t, "acl log"); denied != "[]" {
			t.Errorf("the ACL denied %s", denied)
		}
	}
}
