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

// A cluster is a Redis, and three weirs that reach it through a fourth, which can delay.
type cluster struct {
	redis, between *process.Process
	weirs          []*rig
	meters         [3]probe.Meter
}

// setUpCluster gives each weir a proxy with some keys.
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
	if cl.between, err = process.Start(c.program, "run", "--listen", delayed, "--upstream", direct, "--delay", delay.String()); err != nil {
		return cl, err
	}
	for i := range cl.meters {
		r, err := newRig(probe.Handlers{TCP: takeOrders(&cl.meters[i]), UDP: func(*net.UDPConn, netip.AddrPort, []byte) {}})
		if err != nil {
			return cl, err
		}
		cl.weirs = append(cl.weirs, r)
		text := fmt.Sprintf("[cluster]\nredis = \"redis://%s\"\ninstances = 3\n[proxy.bench]\nlisten = %q\nupstream = %q\n%s", delayed, r.address, r.upstream.Addr, keys)
		if r.Process, err = c.runWith(text, "run", "--config"); err != nil {
			return cl, err
		}
	}
	for _, r := range cl.weirs {
		err = errors.Join(err, r.Await(func() bool { return strings.Contains(r.Output(), "Redis answers") }))
	}
	time.Sleep(warmUp)
	return cl, err
}

func (cl *cluster) close() {
	for _, r := range cl.weirs {
		r.close()
	}
	for _, p := range []*process.Process{cl.between, cl.redis} {
		if p != nil {
			p.Kill()
		}
	}
}

// offer has an instance asked for all that it gives, until stop is called.
func (cl *cluster) offer(instance int) (stop func(), err error) {
	r := cl.weirs[instance]
	conn, err := r.connect(download, "")
	if err != nil {
		return func() {}, err
	}
	r.traffic.Go(func() { _ = cl.meters[instance].Drain(conn) })
	return func() { _ = conn.Close() }, nil
}

// offerSteadily has an instance asked for a part of the limit, by echoes.
func (cl *cluster) offerSteadily(instance int, part float64) error {
	r := cl.weirs[instance]
	conn, err := r.connect(echo, "")
	if err == nil {
		r.traffic.Go(func() { probe.Sender{Size: 1200, PerSecond: part * float64(clusterLimit) / 1200}.Send(r.done, conn) })
		r.traffic.Go(func() { _ = cl.meters[instance].Drain(conn) })
	}
	return err
}

// part returns what some meters had in a window, over the limit.
func part(meters []probe.Meter, from time.Time, window time.Duration) (sum float64) {
	for i := range meters {
		sum += float64(meters[i].Bytes(from, from.Add(window))) / window.Seconds() / float64(clusterLimit)
	}
	return sum
}

// watch waits out a phase that begins now. It returns the error of the sum in percent,
// and the seconds until each instance was within a twentieth of the limit of its part.
func (cl *cluster) watch(parts ...float64) (sumError, settled float64) {
	const settling, window, step = 2500 * time.Millisecond, 200 * time.Millisecond, 10 * time.Millisecond
	start := time.Now()
	time.Sleep(settling + span)
	for at := time.Duration(0); at < settling; at += step {
		for i, want := range parts {
			if math.Abs(part(cl.meters[i:i+1], start.Add(at), window)-want) > 0.05 {
				settled = (at + step).Seconds()
			}
		}
	}
	sumError = (part(cl.meters[:], start.Add(settling), span) - 1) * 100
	tracef("  %.2f: sum %+.2f%%, settled in %.2f s", parts, sumError, settled)
	return math.Abs(sumError), settled
}

// clustered puts three instances through even demand, one alone, lopsided demand and a
// kill. It returns the worst error of the sum, the highest second, the longest settling,
// and the time for a dead instance's share to return.
func clustered(delay time.Duration, places ...string) func(contender) ([]float64, error) {
	return func(c contender) ([]float64, error) {
		worst := make([]float64, 4)
		for _, keys := range places {
			cl, err := c.setUpCluster(fmt.Sprintf(keys, fmt.Sprintf(`"%.0fB/s"`, clusterLimit)), delay)
			if err != nil {
				return nil, err
			}
			figures, err := cl.shift()
			cl.close()
			if err != nil {
				return nil, err
			}
			for i := range worst {
				worst[i] = max(worst[i], figures[i])
			}
		}
		return worst, nil
	}
}

// The places where a cluster's limit can be.
const (
	onProxy  = "cluster = true\ndown.rate = %s"
	onLink   = "link = 'wan'\n[link.wan]\ncluster = true\ndown.rate = %s"
	onClient = "cluster = true\ndown.client_rate = %s"
)

func (cl *cluster) shift() (_ []float64, err error) {
	var sumError, settling, highest float64
	offer := func(instance int) func() {
		stop, failure := cl.offer(instance)
		err = errors.Join(err, failure)
		return stop
	}
	watch := func(parts ...float64) {
		e, s := cl.watch(parts...)
		sumError, settling = max(sumError, e), max(settling, s)
	}
	start := time.Now()
	_, second, third := offer(0), offer(1), offer(2)
	watch(1.0/3, 1.0/3, 1.0/3)
	second()
	third()
	watch(1, 0, 0)
	err = errors.Join(err, cl.offerSteadily(1, 0.2))
	offer(2)
	watch(0.4, 0.2, 0.4)
	cl.weirs[2].Kill()
	lastError, returned := cl.watch(0.8, 0.2, 0)
	for at := start; time.Since(at) > time.Second; at = at.Add(10 * time.Millisecond) {
		highest = max(highest, 100*part(cl.meters[:], at, time.Second))
	}
	return []float64{max(sumError, lastError), highest, settling, returned}, err
}

// redisLoad returns the part of a core that Redis takes, in percent, for 10,000 clients
// that are held to their limit, and for as many that use a twentieth of it.
func redisLoad(c contender) (loads []float64, _ error) {
	const clients, size, perSecond = 10_000, 100, 4 // datagrams of each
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
				cl.weirs[0].closeLater(flow)
			}
		}
		if r := cl.weirs[0]; err == nil {
			r.traffic.Go(func() { probe.Sender{Size: size, PerSecond: clients * perSecond}.Send(r.done, &inTurn{flows: flows}) })
			time.Sleep(2 * span)
			before := cl.redis.CPU()
			time.Sleep(span)
			loads = append(loads, 100*(cl.redis.CPU()-before).Seconds()/span.Seconds())
			tracef("  Redis holds %.1f MB", float64(cl.redis.Resident())/1e6)
		}
		cl.close()
		if err != nil {
			return nil, err
		}
	}
	return loads, nil
}

// inTurn writes to each of its flows in turn.
type inTurn struct {
	flows []*net.UDPConn
	next  int
}

func (t *inTurn) Write(p []byte) (int, error) {
	t.next = (t.next + 1) % len(t.flows)
	return t.flows[t.next].Write(p)
}
