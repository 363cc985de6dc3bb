package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// udpFlows echoes datagrams over many flows. It measures the CPU microseconds per echoed datagram, and
// the percentage of datagrams that return.
func udpFlows(flows int) measureFunc {
	return func(c contender) ([]float64, error) {
		tb, err := c.setUp(workload{rate: shaper.Mbit * 10, udp: true}, probe.Echo)
		if err != nil {
			return nil, err
		}
		defer tb.close()
		sender, echoes, clients := probe.Sender{Size: 200, PerSecond: 20_000}, new(probe.Meter), new(roundRobin)
		for range flows {
			socket, err := probe.DialUDP(tb.address, "")
			if err != nil {
				return nil, err
			}
			tb.closeOnStop(socket)
			clients.sockets = append(clients.sockets, socket)
			tb.traffic.Go(func() { _ = echoes.Drain(socket) })
		}
		tb.traffic.Go(func() { sender.Send(tb.done, clients) })
		got := tb.measure(echoes)
		datagrams := float64(got.bytes) / float64(sender.Size)
		return []float64{float64(got.cpu.Microseconds()) / datagrams, 100 * datagrams / sender.PerSecond / got.seconds()}, nil
	}
}

// delayedUDP overloads a UDP proxy that has a delay. It measures the throughput in Mbit/s and the CPU
// seconds per gigabyte.
func delayedUDP(c contender) ([]float64, error) {
	s, err := c.startUDP(workload{rate: shaper.Gbit, shared: true, delay: 50 * time.Millisecond}, upload, senderAtTwice(shaper.Gbit))
	if err != nil {
		return nil, err
	}
	defer s.close()
	got := s.measure(&s.tally.Meter)
	return []float64{s.tally.Rate(got.from, got.to) / float64(shaper.Mbit), got.cpuPerGB()}, nil
}

// manyProxies runs weir with n proxies. It measures the milliseconds that weir takes to start, to
// reload a file in which every proxy has changed, and to show the status. It then measures the idle
// CPU use in percent.
func manyProxies(n int) measureFunc {
	return func(c contender) ([]float64, error) {
		admin, file := "unix:"+filepath.Join(c.dir, "admin"), filepath.Join(c.dir, "many.toml")
		write := func(rate string) error {
			var text strings.Builder
			for i := range n {
				fmt.Fprintf(&text, "[proxy.p%d]\nlisten = '127.0.0.9:0'\nupstream = '127.0.0.1:1'\nrate = %q\n", i, rate)
			}
			return os.WriteFile(file, fmt.Appendf(nil, "%s[admin]\nlisten = %q\n", &text, admin), 0o600)
		}
		if err := write("1mbit"); err != nil {
			return nil, err
		}
		start := time.Now()
		weir, err := process.Start(c.program, "run", "--config", file)
		if err != nil {
			return nil, err
		}
		defer weir.Kill()
		err = weir.Await(func() bool { return strings.Contains(weir.Output(), "admin.listen") })
		results := []float64{milliseconds(time.Since(start))}
		err = errors.Join(err, write("2mbit"))
		for _, command := range []string{"reload", "status"} {
			took, failure := c.timeCommand(command, "--admin", admin)
			results, err = append(results, took), errors.Join(err, failure)
		}
		time.Sleep(warmUp)
		return append(results, cpuPercent(weir)), err
	}
}

// execOverhead measures how many milliseconds "weir exec" takes to run a command that exits at once.
func execOverhead(c contender) ([]float64, error) {
	took, err := c.timeCommand("exec", "--profile", "3g", "--allow-unused", "--", "true")
	return []float64{took}, err
}

// timeCommand runs the contender's program with args, and returns the elapsed milliseconds.
func (c contender) timeCommand(args ...string) (float64, error) {
	start := time.Now()
	err := exec.CommandContext(context.Background(), c.program, args...).Run()
	return milliseconds(time.Since(start)), err
}

// asToxiproxy wraps a measurement so that weir is configured through its Toxiproxy API, and is
// compared only with Toxiproxy.
func asToxiproxy(measure measureFunc) measureFunc {
	return func(c contender) ([]float64, error) {
		if c.name != "weir" && c.name != "Toxiproxy" {
			return nil, errors.ErrUnsupported
		}
		c.launch = launchToxiproxy
		return measure(c)
	}
}
