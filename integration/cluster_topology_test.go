package integration

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/integration/process"
)

func startRedisServer(t *testing.T, args ...string) (server *process.Process, address string) {
	t.Helper()
	address = reserveAddress(t)
	host, _, _ := net.SplitHostPort(address)
	// Redis identifies a replica by the address that it connects from. Protected mode would refuse
	// that address, although it is on loopback.
	server, err := process.StartRedis(address, append(args, "--dir", t.TempDir(), "--bind-source-addr", host, "--protected-mode", "no")...)
	must(t, err)
	t.Cleanup(server.Kill)
	return server, address
}

func TestInstancesShareALimitThroughASentinelFailover(t *testing.T) {
	needsLinux(t)
	needsProgram(t, "redis-server")
	t.Parallel()
	master, masterAddress := startRedisServer(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(masterAddress)
	replica, replicaAddress := startRedisServer(t, "--replicaof", host, port)
	must(t, replica.Await(func() bool { return strings.Contains(replica.Output(), "Finished with success") }))
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	must(t, os.WriteFile(file, []byte("sentinel monitor main "+host+" "+port+" 1\nsentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n"), 0o600))
	sentinel, sentinelAddress := startRedisServer(t, file, "--sentinel")
	must(t, sentinel.Await(func() bool { return strings.Contains(sentinel.Output(), "+slave slave "+replicaAddress) }))

	c, upstream := new(cluster), serveFlood(t)
	for i := range c.weirs {
		c.weirs[i] = fast.startWithAdmin(t, "", proxyTable("test", upstream, "cluster = true\ndown.rate = '3MB/s'")+adminTable+
			"[cluster]\ninstances = 4\nredis = 'redis://"+sentinelAddress+"'")
	}
	c.awaitAll(t)
	start := time.Now()
	c.download(t, 0)
	c.awaitShares(t, 1)

	master.Kill()
	c.weirs[0].awaitLog(t, "Redis is unavailable")
	c.download(t, 1)
	c.awaitShares(t, 0.5, 0.5)
	c.awaitAll(t)
	c.wantWithinLimit(t, start)
}
