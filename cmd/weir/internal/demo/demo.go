// Package demo sends traffic through a real proxy to a built-in server, and
// prints what was asked beside what was measured.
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
	// length is how long the traffic runs, all protocols together.
	length = 4600 * time.Millisecond
	// warmUp is left out of each measurement, with the opening burst.
	warmUp = 200 * time.Millisecond
)

// A Demo is one run.
type Demo struct {
	// Config has one proxy, whose addresses are replaced. If it shapes nothing, it
	// is given limits.
	Config  config.Config
	Options proxy.Options
	Out     io.Writer
	// Redraw keeps the progress on one line, for a terminal.
	Redraw bool
}

// Run takes about five seconds, or until ctx is done.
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
	fmt.Fprintf(d.Out, "Sending through a weir proxy on loopback, both ways at once.\n  down: %s\n  up:   %s\n\n",
		config.FormatLimits(p.Down), config.FormatLimits(p.Up))

	var results []result
	for _, ph := range phases {
		r, err := d.runPhase(ctx, ph, p, length/time.Duration(len(phases)))
		if err != nil {
			return err
		}
		results = append(results, r...)
	}
	if len(p.Rules) > 0 || p.Up.Trace != nil || p.Down.Trace != nil {
		fmt.Fprintln(d.Out, "What is asked leaves out rules, and is a trace's mean. Both start anew for each protocol.")
	}
	return d.print(results)
}

// narrowest returns the rate that one flow gets, or zero if it has no limit.
// Datagram buckets count only if there is a datagram size.
func narrowest(s config.Shaping, datagram int) (least shaper.Rate) {
	size := shaper.Rate(datagram)
	for _, r := range []shaper.Rate{s.Limits(shaper.Fair).Levels().Total.Rate, s.ClientRate, s.ConnectionRate, shaper.Rate(s.PacketRate) * size, shaper.Rate(s.ClientPacketRate) * size} {
		if r > 0 && (least == 0 || r < least) {
			least = r
		}
	}
	return least
}

// A result is one row of the table.
type result struct {
	name            string
	asked, measured shaper.Rate
	note            string
}

func (d Demo) print(results []result) error {
	table := tabwriter.NewWriter(d.Out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tasked\tmeasured\terror\t")
	for _, r := range results {
		asked, measured, off := "unlimited", "too little to tell", "-"
		if r.asked > 0 {
			asked = config.FormatBits(r.asked)
		}
		if r.measured > 0 {
			measured = config.FormatBits(r.measured)
		}
		if r.asked > 0 && r.measured > 0 {
			off = strings.Replace(fmt.Sprintf("%+.2f%%", (r.measured/r.asked-1)*100), "-0.00", "+0.00", 1)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.name, asked, measured, off, r.note)
	}
	return table.Flush()
}
