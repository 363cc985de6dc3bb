package integration

import (
	"fmt"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/integration/api"
	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

const (
	clusterLimit = float64(3 * shaper.MB)
	password     = "hunter2"
)

// A cluster is a Redis server and three instances of weir. Each instance reaches Redis through
// its own proxy in a fourth weir, so that a test can impair that connection. These tests wait
// until the shares converge; the benchmark measures how long that takes.
type cluster struct {
	redisAddress string
	redis        *process.Process
	redisProxy   adminWeir
	weirs        [3]adminWeir
	meters       [3]probe.Meter
}

// startCluster starts the instances, each with one proxy that has the given keys. It does not start Redis.
func startCluster(t *testing.T, upstream, keys string) *cluster {
	t.Helper()
	needsLinux(t)
	needsProgram(t, "redis-server")
	t.Parallel()
	c := &cluster{redisAddress: reserveAddress(t)}
	c.redisProxy = fast.startWithAdmin(t, "", proxyTable("0", c.redisAddress)+proxyTable("1", c.redisAddress)+proxyTable("2", c.redisAddress)+adminTable)
	for i := range c.weirs {
		c.weirs[i] = fast.startWithAdmin(t, "", c.file(t, i, upstream, keys))
	}
	return c
}

func (c *cluster) file(t *testing.T, instance int, upstream, keys string) string {
	t.Helper()
	return fmt.Sprintf("%s%s[cluster]\ninstances = 4\nredis = 'redis://:%s@%s'",
		proxyTable("test", upstream, keys), adminTable, password, c.redisProxy.proxy(t, fmt.Sprint(instance)).address)
}

func (c *cluster) startRedis(t *testing.T) {
	t.Helper()
	var err error
	c.redis, err = process.StartRedis(c.redisAddress, "--requirepass", password)
	must(t, err)
	t.Cleanup(c.redis.Kill)
}

// await waits until the status of an instance satisfies holds.
func (c *cluster) await(t *testing.T, instance int, what string, holds func(api.Status) bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(c.weirs[instance].status(t)); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until instance %d %s:\n%s", instance, what, c.weirs[instance].command(t, "status", 0))
		}
	}
}

func (c *cluster) awaitAll(t *testing.T) {
	t.Helper()
	for i := range c.weirs {
		c.await(t, i, "knows of all", func(s api.Status) bool { return s.Cluster.Connected && s.Cluster.Instances == 3 })
	}
}

// awaitShares waits, for each i in turn, until instance i has the fraction parts[i] of the limit.
func (c *cluster) awaitShares(t *testing.T, parts ...float64) {
	t.Helper()
	for i, part := range parts {
		c.await(t, i, fmt.Sprintf("has %.2f", part), func(s api.Status) bool {
			share := s.Proxies[0].Down.Share
			if len(s.Links) > 0 {
				share = s.Links[0].Down.Share
			}
			return math.Abs(share/clusterLimit-part) < 0.02
		})
	}
}

// download starts an endless download through an instance. The test fails if the download ends
// before stop is called.
func (c *cluster) download(t *testing.T, instance int) (stop func()) {
	t.Helper()
	conn, ended := c.weirs[instance].dial(t), make(chan struct{})
	must(t, conn.SetDeadline(time.Time{}))
	var stopped atomic.Bool
	go func() {
		defer close(ended)
		if err := c.meters[instance].Drain(conn); !stopped.Load() {
			t.Errorf("the download from instance %d broke: %v", instance, err)
		}
	}()
	stop = func() {
		stopped.Store(true)
		_ = conn.Close()
		<-ended
	}
	t.Cleanup(stop)
	return stop
}

// wantWithinLimit fails the test if the instances together have delivered more since start than the limit allows.
func (c *cluster) wantWithinLimit(t *testing.T, start time.Time) {
	t.Helper()
	wantNoFaster(t, start, c.meters[0].Total()+c.meters[1].Total()+c.meters[2].Total(), 1.05*clusterLimit)
}

func serveFlood(t *testing.T) string {
	t.Helper()
	return serveTCP(t, func(c *net.TCPConn) { probe.Flood(c) })
}

func TestSharesFollowDemandAndOutliveAnInstance(t *testing.T) {
	for name, keys := range map[string]string{
		"a proxy": "cluster = true\ndown.rate = '3MB/s'",
		"a link":  "link = 'wan'\n[link.wan]\ncluster = true\ndown.rate = '3MB/s'",
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, serveFlood(t), keys)
			c.startRedis(t)
			c.awaitAll(t)
			c.redisProxy.command(t, "set 1 delay=20ms", 0)
			start := time.Now()
			c.download(t, 0)
			c.awaitShares(t, 1)
			c.download(t, 1)
			stop := c.download(t, 2)
			c.awaitShares(t, 1.0/3, 1.0/3, 1.0/3)
			stop()
			c.weirs[2].Kill()
			c.awaitShares(t, 0.5, 0.5)
			c.await(t, 0, "knows of two", func(s api.Status) bool { return s.Cluster.Instances == 2 })
			c.wantWithinLimit(t, start)
		})
	}
}

func TestOneClientHasOneLimitOnAllInstances(t *testing.T) {
	c := startCluster(t, serveFlood(t), "cluster = true\ndown.client_rate = '3MB/s'")
	c.startRedis(t)
	c.awaitAll(t)
	start := time.Now()
	c.download(t, 0)
	c.await(t, 0, "gives it more than an even part", func(s api.Status) bool { return s.Proxies[0].Down.Rate > clusterLimit/2 })
	c.download(t, 1)
	c.download(t, 2)
	for i := range c.weirs {
		c.await(t, i, "gives it a third", func(s api.Status) bool { return math.Abs(s.Proxies[0].Down.Rate/clusterLimit-1.0/3) < 0.05 })
	}
	time.Sleep(2 * time.Second)
	c.wantWithinLimit(t, start)
}

func TestWithoutRedisEachInstanceUsesAnEvenSplit(t *testing.T) {
	c := startCluster(t, serveFlood(t), "cluster = true\ndown.rate = '3MB/s'")
	m, start := c.weirs[0], time.Now()
	c.download(t, 0)
	m.awaitLog(t, "Redis is unavailable")
	c.awaitShares(t, 0.25, 0.25, 0.25)
	wantNoFaster(t, start, c.meters[0].Total(), clusterLimit/4)

	c.startRedis(t)
	c.awaitAll(t)
	client := redis.NewClient(&redis.Options{Addr: c.redisAddress, Password: password})
	defer client.Close()
	must(t, client.FlushAll(t.Context()).Err())
	must(t, client.ScriptFlush(t.Context()).Err())
	c.awaitAll(t)
	c.awaitShares(t, 1)

	c.redis.Kill()
	c.await(t, 0, "says that Redis is gone", func(s api.Status) bool { return !s.Cluster.Connected })
	s := m.status(t)
	c.awaitShares(t, 1/float64(s.Cluster.Instances))
	shown := m.command(t, "status", 0, "Redis is unavailable, so each limit is divided by") + m.mustCall(t, "GET", "/metrics", "") + m.mustCall(t, "GET", "/api/v1/status", "")
	if !strings.Contains(shown, "weir_cluster_connected 0") || strings.Contains(shown+m.Output(), password) || strings.Contains(m.Output(), "redis: ") {
		t.Errorf("it shows:\n%s", shown)
	}
	warnings := strings.Count(m.Output(), "Redis is unavailable")
	time.Sleep(time.Second)
	if strings.Count(m.Output(), "Redis is unavailable") > warnings+1 {
		t.Error("it keeps warning")
	}

	c.startRedis(t)
	c.awaitShares(t, 1)
	c.wantWithinLimit(t, start)
}

func TestTheLimitHoldsThroughAPartitionAndASlowRedis(t *testing.T) {
	c := startCluster(t, serveFlood(t), "cluster = true\ndown.rate = '3MB/s'")
	c.startRedis(t)
	c.awaitAll(t)
	for i := range c.weirs {
		c.download(t, i)
	}
	for _, fault := range []string{"state=stall", "delay=400ms"} {
		c.redisProxy.command(t, "set 2 "+fault, 0)
		c.await(t, 2, "is cut off", func(s api.Status) bool {
			return !s.Cluster.Connected && s.Proxies[0].Down.Share == clusterLimit/float64(s.Cluster.Instances)
		})
		c.awaitShares(t, 0.5, 0.5)
		c.redisProxy.command(t, "unset 2", 0)
		c.awaitAll(t)
		c.awaitShares(t, 1.0/3, 1.0/3, 1.0/3)
	}
}

func TestTheLowestLimitHoldsAndIsNamed(t *testing.T) {
	c := startCluster(t, serveFlood(t), "cluster = true\ndown.rate = '3MB/s'")
	c.startRedis(t)
	c.download(t, 0)
	c.weirs[2].command(t, "set test down.rate=1MB/s", 0)
	c.weirs[0].awaitLog(t, `msg="another instance has a lower limit, which holds" cluster=weir limit=proxy:test:down`)
	c.awaitShares(t, 1.0/3)

	// A reload takes the instance with the lower limit out of the cluster, and the others continue.
	c.weirs[2].write(t, proxyTable("test", "127.0.0.1:1")+adminTable)
	c.weirs[2].command(t, "reload", 0)
	c.awaitShares(t, 1)
	c.await(t, 0, "agrees", func(s api.Status) bool { return s.Cluster.Lower == nil && s.Cluster.Instances == 2 })
}

func TestAdmissionIsCountedAcrossInstances(t *testing.T) {
	c := startCluster(t, serve(t, probe.Echo), "cluster = true\nprotocol = 'both'\nadmit.limit = '8/h'")
	tries := func(from string, n int) (admitted int) {
		for i := range n {
			conn, err := probe.DialTCP(c.weirs[i%3].address, from)
			if err == nil {
				setUpConn(t, conn)
				if got, _ := sendAndReadAll(conn, "?"); got == "?" {
					admitted++
				}
			}
		}
		return admitted
	}
	if alone := tries("127.0.0.2", 15); alone != 3*8/4 {
		t.Errorf("without Redis, %d were admitted", alone)
	}

	c.startRedis(t)
	failures := func() (n int64) {
		c.awaitAll(t)
		for _, m := range c.weirs {
			n += m.status(t).Cluster.Failures
		}
		return n
	}
	for client := 3; client < 20; client++ { // Retry if a call to Redis timed out, because an instance then decides locally.
		from, before := fmt.Sprint("127.0.0.", client), failures()
		echoes(t, c.weirs[0].dialUDPFrom(t, from), "a flow")
		if admitted := tries(from, 15); failures() == before {
			if admitted != 7 {
				t.Errorf("after a flow, %d were admitted", admitted)
			}
			c.redis.Kill()
			if admitted := tries(from, 6); admitted != 0 {
				t.Errorf("once Redis had gone, %d more were admitted", admitted)
			}
			return
		}
	}
	t.Error("Redis was never in time")
}

func TestARaisedAdmissionLimitLocksNobodyOut(t *testing.T) {
	upstream := serve(t, probe.Echo)
	c := startCluster(t, upstream, "cluster = true\nadmit.limit = '1/h'")
	c.startRedis(t)
	c.awaitAll(t)
	echoes(t, c.weirs[0].dial(t), "the only token")
	for i, m := range c.weirs {
		m.write(t, c.file(t, i, upstream, "cluster = true\nadmit.limit = '100/s'"))
		m.command(t, "reload", 0)
	}
	c.await(t, 0, "admits again", func(api.Status) bool {
		conn, err := probe.DialTCP(c.weirs[0].address, "127.0.0.1")
		if err != nil {
			return false
		}
		setUpConn(t, conn)
		got, _ := sendAndReadAll(conn, "?")
		return got == "?"
	})
}
