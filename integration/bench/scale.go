package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// takingTurns writes each datagram to the next of its sockets.
type takingTurns struct {
	sockets []*net.UDPConn
	next    int
}

func (t *takingTurns) Write(p []byte) (int, error) {
	t.next = (t.next + 1) % len(t.sockets)
	return t.sockets[t.next].Write(p)
}

// udpFlows gives the CPU for each datagram that is echoed, and the percentage that is.
func udpFlows(flows int) func(contender) ([]float64, error) {
	return func(c contender) ([]float64, error) {
		r, err := c.setUp(work{rate: shaper.Mbit * 10, udp: true}, probe.Echo)
		if err != nil {
			return nil, err
		}
		defer r.close()
		sender, echoes, clients := probe.Sender{Size: 200, PerSecond: 20_000}, new(probe.Meter), new(takingTurns)
		for range flows {
			socket, err := probe.DialUDP(r.address, "")
			if err != nil {
				return nil, err
			}
			r.closeLater(socket)
			clients.sockets = append(clients.sockets, socket)
			r.traffic.Go(func() { _ = echoes.Drain(socket) })
		}
		r.traffic.Go(func() { sender.Send(r.done, clients) })
		got := r.read(echoes)
		datagrams := float64(got.bytes) / float64(sender.Size)
		return []float64{float64(got.cpu.Microseconds()) / datagrams, 100 * datagrams / sender.PerSecond / got.to.Sub(got.from).Seconds()}, nil
	}
}

func delayedUDP(c contender) ([]float64, error) {
	s, err := c.startUDP(work{rate: shaper.Gbit, shared: true, delay: 50 * time.Millisecond}, upload, twice(shaper.Gbit))
	if err != nil {
		return nil, err
	}
	defer s.close()
	got := s.read(&s.tally.Meter)
	return []float64{s.tally.Rate(got.from, got.to) / float64(shaper.Mbit), got.cpu.Seconds() / (float64(got.bytes) / 1e9)}, nil
}

// manyProxies gives the milliseconds to start, to reload with all changed and for the
// status, and the CPU at rest.
func manyProxies(n int) func(contender) ([]float64, error) {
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
		figures := []float64{time.Since(start).Seconds() * 1000}
		err = errors.Join(err, write("2mbit"))
		for _, command := range []string{"reload", "status"} {
			took, failure := c.timeCommand(command, "--admin", admin)
			figures, err = append(figures, took), errors.Join(err, failure)
		}
		time.Sleep(warmUp)
		cpu := weir.CPU()
		time.Sleep(span)
		return append(figures, 100*(weir.CPU()-cpu).Seconds()/span.Seconds()), err
	}
}

func execOverhead(c contender) ([]float64, error) {
	took, err := c.timeCommand("exec", "--profile", "3g", "--allow-unused", "--", "true")
	return []float64{took}, err
}

// timeCommand returns milliseconds.
func (c contender) timeCommand(args ...string) (float64, error) {
	start := time.Now()
	err := exec.CommandContext(context.Background(), c.program, args...).Run()
	return time.Since(start).Seconds() * 1000, err
}

// asToxiproxy has weir set up through Toxiproxy's API, beside that alone.
func asToxiproxy(measure func(contender) ([]float64, error)) func(contender) ([]float64, error) {
	return func(c contender) ([]float64, error) {
		if c.name != "weir" && c.name != "Toxiproxy" {
			return nil, errors.ErrUnsupported
		}
		c.launch = launchToxiproxy
		return measure(c)
	}
}
