package console

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/cmd/weir/internal/admin"
	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper"
)

const (
	mostClients = 10
	mostRules   = 5 // of each proxy
)

// Table returns a status for a person to read.
func Table(s admin.Status) string {
	var text strings.Builder
	fmt.Fprintf(&text, "weir %s, up %s, holding %s of %s\n\n", plain(s.Version), s.Time.Sub(s.Started).Round(time.Second), size(s.Memory), config.FormatSize(s.MemoryLimit))

	rows := [][]string{{"NAME", "OPEN", "", "RATE", "LIMIT", "", "WAIT", "QUEUED", "DROPPED"}}
	for _, l := range s.Links {
		rows = append(rows, trafficRows(l.Shaped, "")...)
	}
	for _, p := range s.Proxies {
		rows = append(rows, trafficRows(p.Shaped, strconv.Itoa(p.Connections+p.Flows))...)
	}
	text.WriteString(align(rows))
	if rows := clientRows(s); len(rows) > 1 {
		text.WriteString("\n" + align(rows))
	}
	if notes := notes(s); notes != nil {
		text.WriteString("\n" + strings.Join(notes, "\n") + "\n")
	}
	return text.String()
}

func trafficRows(s admin.Shaped, open string) [][]string {
	row := func(name, open, direction string, t admin.Traffic, set admin.Shaping) []string {
		queued := "-"
		if t.QueuedDatagrams > 0 {
			queued = size(int64(t.QueuedBytes))
		} else if t.WaitingStreams > 0 {
			queued = fmt.Sprint(t.WaitingStreams, " TCP")
		}
		rate := bits(t.Rate)
		if t.Discarded > 0 {
			rate += " (" + bits(t.Discarded) + " discarded)"
		}
		return []string{name, open, direction, rate, limit(set, t.Share, s.Settings), bar(t.Rate, cmp.Or(t.Share, set.Rate)), wait(t.QueueWait), queued, humanize.Comma(t.Dropped)}
	}
	return [][]string{row(plain(s.Target.Target), open, "down", s.Down, s.Settings.Down), row("", "", "up", s.Up, s.Settings.Up)}
}

func limit(set admin.Shaping, share shaper.Rate, both admin.Settings) string {
	for _, state := range []string{"refuse", "reset"} { // which hold for both directions
		if both.Up.State == state || both.Down.State == state {
			return state
		}
	}
	if set.State != "open" {
		return set.State
	}
	var limits []string
	if share > 0 {
		limits = append(limits, bits(share)+" of "+bits(set.Rate))
	} else if set.Rate > 0 {
		limits = append(limits, bits(set.Rate))
	}
	if set.ClientRate > 0 {
		limits = append(limits, bits(set.ClientRate)+" a client")
	}
	if set.ConnectionRate > 0 {
		limits = append(limits, bits(set.ConnectionRate)+" each")
	}
	return cmp.Or(strings.Join(limits, ", "), "none")
}

func bar(rate, limit shaper.Rate) string {
	const width = 10
	if limit == 0 {
		return ""
	}
	full := int(min(math.Round(float64(width*rate/limit)), width))
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", full), strings.Repeat("·", width-full), 100*rate/limit)
}

func clientRows(s admin.Status) [][]string {
	type client struct {
		admin.Client
		proxy string
	}
	var all []client
	for _, p := range s.Proxies {
		for _, c := range p.Clients {
			all = append(all, client{c, p.Name})
		}
	}
	slices.SortStableFunc(all, func(a, b client) int { return cmp.Compare(max(b.UpRate, b.DownRate), max(a.UpRate, a.DownRate)) })
	rows := [][]string{{"BUSIEST CLIENTS", "PROXY", "OPEN", "DOWN", "UP"}}
	for _, c := range all[:min(len(all), mostClients)] {
		rows = append(rows, []string{plain(c.Name), plain(c.proxy), strconv.Itoa(c.Connections), bits(c.DownRate), bits(c.UpRate)})
	}
	return rows
}

// notes are what an operator would not want to miss.
func notes(s admin.Status) (notes []string) {
	add := func(holds bool, note string) {
		if holds {
			notes = append(notes, note)
		}
	}
	add(s.Stopping, "weir is stopping.")
	if c := s.Cluster; c != nil {
		name := "Cluster " + plain(c.Name) + ": "
		add(c.Connected, fmt.Sprint(name, english.Plural(c.Instances, "instance", ""), ", on ", c.Redis))
		add(!c.Connected, fmt.Sprintf("%sRedis is unavailable, so each limit is divided by %d. %s", name, c.Instances, plain(c.Error)))
		add(c.Lower != nil, name+"another instance's lower limit holds for "+plain(strings.Join(c.Lower, ", ")))
	}
	add(s.Draining > 0, "Removed proxies are draining: "+english.Plural(s.Draining, "connection", "")+".")
	first, _, _ := strings.Cut(s.Reload.Error, "\n")
	add(!s.Reload.OK, "The last reload failed, and changed nothing: "+plain(first))
	for _, p := range s.Proxies {
		name := plain(p.Target.Target)
		add(p.Opened+p.Refused == 0, fmt.Sprintf("%s: nothing has come to %s yet", name, p.Listen))
		add(p.PortError != "", portNote(p))
		add(p.Refused > 0, name+": refused "+counts(p.Refusals))
		for _, r := range p.Rules[:min(len(p.Rules), mostRules)] {
			differs := r.Settings.Up != p.Settings.Up || r.Settings.Down != p.Settings.Down
			add(r.Due && differs, fmt.Sprintf("%s: down %s; up %s", plain(r.Target.Target), r.Settings.Down.Summary, r.Settings.Up.Summary))
		}
		for _, u := range p.Upstreams {
			add(u.Failing, fmt.Sprintf("%s: upstream %s is failing", name, plain(u.Address)))
		}
	}
	for t := range s.Targets() {
		add(len(t.Overrides) > 0, plain(t.Target)+": overridden: "+overrides(t.Overrides, s.Time))
	}
	return notes
}

func portNote(p admin.Proxy) string {
	return plain(p.Target.Target) + ": its port was taken while it refused, and weir keeps trying: " + plain(p.PortError)
}

// PortTrouble returns a line for each proxy that should be listening, and is not.
func PortTrouble(s admin.Status) string {
	var text strings.Builder
	for _, p := range s.Proxies {
		if p.PortError != "" {
			fmt.Fprintln(&text, portNote(p))
		}
	}
	return text.String()
}

// InForce returns the settings of a target.
func InForce(t admin.Target, now time.Time) string {
	rows := [][]string{{plain(t.Target), "down", t.Settings.Down.Summary}, {"", "up", t.Settings.Up.Summary}}
	if len(t.Overrides) > 0 {
		rows = append(rows, []string{"", "overridden", overrides(t.Overrides, now)})
	}
	return align(rows)
}

// Reloaded returns what is in force after a reload, and what it dropped.
func Reloaded(r admin.Reloaded) string {
	var rows [][]string
	for s := range r.Shaped() {
		rows = append(rows, []string{plain(s.Target.Target), "down", s.Settings.Down.Summary}, []string{"", "up", s.Settings.Up.Summary})
	}
	var text strings.Builder
	text.WriteString("Reloaded. Now in force:\n" + align(rows))
	for _, target := range slices.Sorted(maps.Keys(r.Dropped)) {
		fmt.Fprintf(&text, "Dropped from %s: %s\n", plain(target), overrides(r.Dropped[target], r.Time))
	}
	return text.String() + PortTrouble(r.Status)
}

func overrides(all []admin.Override, now time.Time) string {
	var words []string
	for _, o := range all {
		word := o.Key + "=" + plain(o.Value)
		if !o.Until.IsZero() {
			word += fmt.Sprintf(" (for %s)", o.Until.Sub(now).Round(100*time.Millisecond))
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

func counts(byReason map[string]int64) string {
	var words []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		words = append(words, humanize.Comma(byReason[reason])+" as "+reason)
	}
	return strings.Join(words, ", ")
}

func align(rows [][]string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // a builder takes all
	return text.String()
}

// plain quotes text that a terminal would not just show.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// rounded returns n to three figures, which is what a glance takes in.
func rounded(n float64) float64 {
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 3, 64), 64) // it reads what it wrote
	return n
}

func bits(r shaper.Rate) string { return config.FormatBits(shaper.Rate(rounded(float64(r)*8) / 8)) }

func size(n int64) string { return config.FormatSize(int64(rounded(float64(n)))) }

func wait(seconds float64) string {
	if seconds < 0.00005 {
		return "-"
	}
	return humanize.Ftoa(math.Round(rounded(seconds*1000)*10)/10) + " ms"
}
