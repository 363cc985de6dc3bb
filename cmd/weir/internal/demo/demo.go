// Package demo implements weir demo. It sends traffic through a real proxy to a built-in
// server, and prints the expected rate beside the measured rate.
//
// The demo has one phase for each protocol. demo.go picks the phases and prints the results,
// phase.go runs a phase, and tcp.go and udp.go generate the traffic.
package demo

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper"
)

const (
	// totalDuration is how long the traffic runs, in all phases together.
	totalDuration = 4600 * time.Millisecond
	// warmUp is left out of each measurement, because it includes the bucket's initial burst.
	warmUp = 200 * time.Millisecond
)

// A Demo holds the settings of one run of the demo.
type Demo struct {
	// Config must have one proxy, whose addresses the demo replaces. If the proxy has no
	// shaping settings, the demo gives it default rates.
	Config  config.Config
	Options proxy.Options
	Out     io.Writer
	// Redraw keeps the progress on one line, for a terminal.
	Redraw bool
}

// Run runs the demo. It returns after about five seconds, or earlier if ctx is done.
func (d Demo) Run(ctx context.Context) error {
	p := d.Config.Proxies[0]
	if reflect.ValueOf([...]config.Shaping{p.Up, p.Down}).IsZero() {
		p.Up.Rate, p.Down.Rate = 2*shaper.Mbit, 10*shaper.Mbit
	}
	var phases []phase
	if p.Protocol.HasTCP() {
		phases = append(phases, &tcpPhase{})
	}
	if p.Protocol.HasUDP() {
		phases = append(phases, &udpPhase{})
	}
	fmt.Fprintf(d.Out, "Sending through a weir proxy on loopback, in both directions at once.\n  down: %s\n  up:   %s\n\n",
		config.FormatLimits(p.Down), config.FormatLimits(p.Up))

	var results []result
	for _, ph := range phases {
		r, err := d.runPhase(ctx, ph, p, totalDuration/time.Duration(len(phases)))
		if err != nil {
			return err
		}
		results = append(results, r...)
	}
	if len(p.Rules) > 0 || p.Up.Trace != nil || p.Down.Trace != nil {
		fmt.Fprintln(d.Out, "The expected rate ignores rules, and uses the mean rate of a trace. Rules and traces restart for each protocol.")
	}
	return d.print(results)
}

// bottleneck returns the lowest of the limits on a single connection or flow, or zero if there
// is none. Packet rates count as that many datagrams of datagramSize, and not at all if it is 0.
func bottleneck(s config.Shaping, datagramSize int) (least shaper.Rate) {
	size := shaper.Rate(datagramSize)
	total := s.Limits(shaper.Fair).Levels().Total.Rate
	for _, r := range []shaper.Rate{total, s.ClientRate, s.ConnectionRate, shaper.Rate(s.PacketRate) * size, shaper.Rate(s.ClientPacketRate) * size} {
		if r > 0 && (least == 0 || r < least) {
			least = r
		}
	}
	return least
}

// A result is one row of the table.
type result struct {
	name               string
	expected, measured shaper.Rate
	note               string
}

func (d Demo) print(results []result) error {
	table := tabwriter.NewWriter(d.Out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\texpected\tmeasured\tdifference\t")
	for _, r := range results {
		expected, measured, difference := "unlimited", "too little traffic", "-"
		if r.expected > 0 {
			expected = config.FormatBits(r.expected)
		}
		if r.measured > 0 {
			measured = config.FormatBits(r.measured)
		}
		if r.expected > 0 && r.measured > 0 {
			difference = strings.Replace(fmt.Sprintf("%+.2f%%", (r.measured/r.expected-1)*100), "-0.00", "+0.00", 1)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.name, expected, measured, difference, r.note)
	}
	return table.Flush()
}
