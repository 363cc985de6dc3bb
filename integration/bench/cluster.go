package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"time"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

const clusterLimit = 100 * shaper.Mbit

// A cluster is three weir instances and a Redis server. The instances reach Redis through redisProxy,
// a fourth weir that can add delay.
type cluster struct {
	redis, redisProxy *process.Process
	weirs             []*testbed
	meters            [3]probe.Meter
}

// setUpCluster starts a cluster. keys is TOML that is added to the proxy of each instance, and delay
// is the one-way delay to Redis.
func (c contender) setUpCluster(keys string, delay time.Duration) (cl *cluster, err error) {
	if _, err := exec.LookPath("redis-server"); err != nil || c.name != "weir" {
		return nil, errors.ErrUnsupported
	}
	cl = new(cluster)
	defer func() {
		if err != nil {
			cl.close()
		}
	}()
	direct, errA := freeAddress()
	delayed, errB := freeAddress()
	if err = errors.Join(errA, errB); err != nil {
		return cl, err
	}
	if cl.redis, err = process.StartRedis(direct); err != nil {
		return cl, err
	}
	if cl.redisProxy, err = process.Start(c.program, "run", "--listen", delayed, "--upstream", direct, "--delay", delay.String()); err != nil {
		return cl, err
	}
	for i := range cl.meters {
		tb, err := newTestbed(probe.Handlers{TCP: serveModes(&cl.meters[i]), UDP: func(*net.UDPConn, netip.AddrPort, []byte) {}})
		if err != nil {
			return cl, err
		}
		cl.weirs = append(cl.weirs, tb)
		text := fmt.Sprintf("[cluster]\nredis = \"redis://%s\"\ninstances = 3\n[proxy.bench]\nlisten = %q\nupstream = %q\n%s", delayed, tb.address, tb.upstream.Addr, keys)
		if tb.Process, err = c.startWithConfig(text, "run", "--config"); err != nil {
			return cl, err
		}
	}
	for _, tb := range cl.weirs {
		err = errors.Join(err, tb.Await(func() bool { return strings.Contains(tb.Output(), "Redis answers") }))
	}
	time.Sleep(warmUp)
	return cl, err
}

func (cl *cluster) close() {
	for _, tb := range cl.weirs {
		tb.close()
	}
	for _, p := range []*process.Process{cl.redisProxy, cl.redis} {
		if p != nil {
			p.Kill()
		}
	}
}

// saturate runs a download through an instance as fast as the instance allows, until stop is called.
func (cl *cluster) saturate(instance int) (stop func(), err error) {
	tb := cl.weirs[instance]
	conn, err := tb.connect(download, "")
	if err != nil {
		return func() {}, err
	}
	tb.traffic.Go(func() { _ = cl.meters[instance].Drain(conn) })
	return func() { _ = conn.Close() }, nil
}

// loadSteadily sends echo traffic through an instance at a fraction of clusterLimit.
func (cl *cluster) loadSteadily(instance int, fraction float64) error {
	tb := cl.weirs[instance]
	conn, err := tb.connect(echo, "")
	if err == nil {
		tb.traffic.Go(func() {
			probe.Sender{Size: 1200, PerSecond: fraction * float64(clusterLimit) / 1200}.Send(tb.done, conn)
		})
		tb.traffic.Go(func() { _ = cl.meters[instance].Drain(conn) })
	}
	return err
}

// fraction returns the meters' combined rate during a window, as a fraction of clusterLimit.
func fraction(meters []probe.Meter, from time.Time, window time.Duration) (sum float64) {
	for i := range meters {
		sum += float64(meters[i].Bytes(from, from.Add(window))) / window.Seconds() / float64(clusterLimit)
	}
	return sum
}

// measurePhase measures a phase that starts now, in which each instance should get the given fraction
// of clusterLimit. It returns the error of the total rate in percent, and the seconds until every
// instance stayed within 5% of clusterLimit of its expected rate.
func (cl *cluster) measurePhase(fractions ...float64) (sumError, settled float64) {
	const settling, window, step = 2500 * time.Millisecond, 200 * time.Millisecond, 10 * time.Millisecond
	start := time.Now()
	time.Sleep(settling + measureTime)
	for at := time.Duration(0); at < settling; at += step {
		for i, want := range fractions {
			if math.Abs(fraction(cl.meters[i:i+1], start.Add(at), window)-want) > 0.05 {
				settled = (at + step).Seconds()
			}
		}
	}
	sumError = (fraction(cl.meters[:], start.Add(settling), measureTime) - 1) * 100
	tracef("  %.2f: sum %+.2f%%, settled in %.2f s", fractions, sumError, settled)
	return math.Abs(sumError), settled
}

// clustered calls runPhases on a new cluster for each of limitConfigs, and returns the worst of each
// result.
func clustered(delay time.Duration, limitConfigs ...string) measureFunc {
	return func(c contender) ([]float64, error) {
		worst := make([]float64, 4)
		for _, keys := range limitConfigs {
			cl, err := c.setUpCluster(fmt.Sprintf(keys, fmt.Sprintf(`"%.0fB/s"`, clusterLimit)), delay)
			if err != nil {
				return nil, err
			}
			results, err := cl.runPhases()
			cl.close()
			if err != nil {
				return nil, err
			}
			for i := range worst {
				worst[i] = max(worst[i], results[i])
			}
		}
		return worst, nil
	}
}

// These configurations put the cluster's limit on the proxy, on a link, or on each client.
const (
	onProxy  = "cluster = true\ndown.rate = %s"
	onLink   = "link = 'wan'\n[link.wan]\ncluster = true\ndown.rate = %s"
	onClient = "cluster = true\ndown.client_rate = %s"
)

// runPhases takes the cluster through four phases: equal demand, demand on one instance only, unequal
// demand, and the death of an instance. It returns the worst error of the total rate, the highest
// total rate in any second, the longest settling time, and the time until the dead instance's fair
// share is redistributed.
func (cl *cluster) runPhases() (_ []float64, err error) {
	var sumError, settling, highest float64
	saturate := func(instance int) func() {
		stop, failure := cl.saturate(instance)
		err = errors.Join(err, failure)
		return stop
	}
	measurePhase := func(fractions ...float64) {
		e, s := cl.measurePhase(fractions...)
		sumError, settling = max(sumError, e), max(settling, s)
	}
	start := time.Now()
	saturate(0)
	stopSecond, stopThird := saturate(1), saturate(2)
	measurePhase(1.0/3, 1.0/3, 1.0/3)
	stopSecond()
	stopThird()
	measurePhase(1, 0, 0)
	err = errors.Join(err, cl.loadSteadily(1, 0.2))
	saturate(2)
	measurePhase(0.4, 0.2, 0.4)
	cl.weirs[2].Kill()
	lastError, returned := cl.measurePhase(0.8, 0.2, 0)
	for at := start; time.Since(at) > time.Second; at = at.Add(10 * time.Millisecond) {
		highest = max(highest, 100*fraction(cl.meters[:], at, time.Second))
	}
	return []float64{max(sumError, lastError), highest, settling, returned}, err
}

// redisLoad measures the percentage of a core that Redis uses for 10,000 clients: first while the
// clients exceed their limit, and then while they use a twentieth of it.
func redisLoad(c contender) (loads []float64, _ error) {
	const clients, size, perSecond = 10_000, 100, 4 // size and perSecond describe each client's datagrams.
	for _, limit := range []int{size * perSecond / 2, size * perSecond * 20} {
		cl, err := c.setUpCluster(fmt.Sprintf("cluster = true\nprotocol = 'udp'\nup.client_rate = '%dB/s'\nburst = '200B'", limit), 0)
		if err != nil {
			return nil, err
		}
		var flows []*net.UDPConn
		for i := 0; i < clients && err == nil; i++ {
			var flow *net.UDPConn
			if flow, err = probe.DialUDP(cl.weirs[i%3].address, fmt.Sprintf("127.1.%d.%d", i>>8, i&255)); err == nil {
				flows = append(flows, flow)
				cl.weirs[0].closeOnStop(flow)
			}
		}
		if tb := cl.weirs[0]; err == nil {
			tb.traffic.Go(func() {
				probe.Sender{Size: size, PerSecond: clients * perSecond}.Send(tb.done, &roundRobin{sockets: flows})
			})
			time.Sleep(2 * measureTime)
			loads = append(loads, cpuPercent(cl.redis))
			tracef("  Redis holds %.1f MB", float64(cl.redis.Resident())/1e6)
		}
		cl.close()
		if err != nil {
			return nil, err
		}
	}
	return loads, nil
}
