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
	maxClients       = 10
	maxRulesPerProxy = 5
)

// FormatStatus returns the output of weir status: a table of links and proxies, a table of the
// busiest clients, and notes.
func FormatStatus(s admin.Status) string {
	var text strings.Builder
	uptime := s.Time.Sub(s.Started).Round(time.Second)
	fmt.Fprintf(&text, "weir %s, up %s, buffering %s of at most %s\n\n", printable(s.Version), uptime, formatSize(s.Memory), config.FormatSize(s.MemoryLimit))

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

// trafficRows returns the down row and the up row of a link or proxy. The open argument fills
// the OPEN column.
func trafficRows(s admin.Shaped, open string) [][]string {
	row := func(name, open, direction string, t admin.Traffic, shaping admin.Shaping) []string {
		queued := "-"
		if t.QueuedDatagrams > 0 {
			queued = formatSize(int64(t.QueuedBytes))
		} else if t.WaitingStreams > 0 {
			queued = fmt.Sprint(t.WaitingStreams, " TCP")
		}
		rate := formatRate(t.Rate)
		if t.Discarded > 0 {
			rate += " (" + formatRate(t.Discarded) + " discarded)"
		}
		limit, bar := formatLimit(shaping, t.Share, s.Settings), usageBar(t.Rate, cmp.Or(t.Share, shaping.Rate))
		return []string{name, open, direction, rate, limit, bar, formatWait(t.QueueWait), queued, humanize.Comma(t.Dropped)}
	}
	return [][]string{row(printable(s.Target.Target), open, "down", s.Down, s.Settings.Down), row("", "", "up", s.Up, s.Settings.Up)}
}

// formatLimit returns the LIMIT column: the state during an outage, or else the rate limits.
// A share above zero is this instance's part of a cluster's rate.
func formatLimit(shaping admin.Shaping, share shaper.Rate, both admin.Settings) string {
	for _, state := range []string{"refuse", "reset"} { // These states affect both directions.
		if both.Up.State == state || both.Down.State == state {
			return state
		}
	}
	if shaping.State != "open" {
		return shaping.State
	}
	var limits []string
	if share > 0 {
		limits = append(limits, formatRate(share)+" of "+formatRate(shaping.Rate))
	} else if shaping.Rate > 0 {
		limits = append(limits, formatRate(shaping.Rate))
	}
	if shaping.ClientRate > 0 {
		limits = append(limits, formatRate(shaping.ClientRate)+" per client")
	}
	if shaping.ConnectionRate > 0 {
		limits = append(limits, formatRate(shaping.ConnectionRate)+" per connection")
	}
	return cmp.Or(strings.Join(limits, ", "), "none")
}

// usageBar draws a rate as a fraction of its limit.
func usageBar(rate, limit shaper.Rate) string {
	const width = 10
	if limit == 0 {
		return ""
	}
	full := int(min(math.Round(float64(width*rate/limit)), width))
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", full), strings.Repeat("·", width-full), 100*rate/limit)
}

// clientRows returns a header and the busiest clients of all proxies together.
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
	for _, c := range all[:min(len(all), maxClients)] {
		rows = append(rows, []string{printable(c.Name), printable(c.proxy), strconv.Itoa(c.Connections), formatRate(c.DownRate), formatRate(c.UpRate)})
	}
	return rows
}

// notes returns a line for each condition that the tables do not show, such as a failed
// reload, a failing upstream or an override.
func notes(s admin.Status) (notes []string) {
	add := func(condition bool, note string) {
		if condition {
			notes = append(notes, note)
		}
	}
	add(s.Stopping, "weir is stopping.")
	if c := s.Cluster; c != nil {
		name := "Cluster " + printable(c.Name) + ": "
		add(c.Connected, fmt.Sprint(name, english.Plural(c.Instances, "instance", ""), ", on ", c.Redis))
		add(!c.Connected, fmt.Sprintf("%sRedis is unavailable, so each limit is divided by %d. %s", name, c.Instances, printable(c.Error)))
		add(c.Lower != nil, name+"another instance has a lower limit, which applies to "+printable(strings.Join(c.Lower, ", ")))
	}
	add(s.Draining > 0, "Removed proxies are draining: "+english.Plural(s.Draining, "connection", "")+".")
	first, _, _ := strings.Cut(s.Reload.Error, "\n")
	add(!s.Reload.OK, "The last reload failed, and changed nothing: "+printable(first))
	for _, p := range s.Proxies {
		name := printable(p.Target.Target)
		add(p.Opened+p.Refused == 0, fmt.Sprintf("%s: nothing has come to %s yet", name, p.Listen))
		add(p.PortError != "", portNote(p))
		add(p.Refused > 0, name+": refused "+formatCounts(p.Refusals))
		for _, r := range p.Rules[:min(len(p.Rules), maxRulesPerProxy)] {
			differs := r.Settings.Up != p.Settings.Up || r.Settings.Down != p.Settings.Down
			add(r.Due && differs, fmt.Sprintf("%s: down %s; up %s", printable(r.Target.Target), r.Settings.Down.Summary, r.Settings.Up.Summary))
		}
		for _, u := range p.Upstreams {
			add(u.Failing, fmt.Sprintf("%s: upstream %s is failing", name, printable(u.Address)))
		}
	}
	for _, t := range s.Targets() {
		add(len(t.Overrides) > 0, printable(t.Target)+": overridden: "+formatOverrides(t.Overrides, s.Time))
	}
	return notes
}

func portNote(p admin.Proxy) string {
	return printable(p.Target.Target) + ": its port was taken by another program during state=refuse, and weir keeps trying to bind it: " + printable(p.PortError)
}

// FormatPortErrors returns a line for each proxy that should be listening but is not.
func FormatPortErrors(s admin.Status) string {
	var text strings.Builder
	for _, p := range s.Proxies {
		if p.PortError != "" {
			fmt.Fprintln(&text, portNote(p))
		}
	}
	return text.String()
}

// FormatSettings returns the output of weir set and weir unset: a target's current settings and overrides.
func FormatSettings(t admin.Target, now time.Time) string {
	rows := settingsRows(t)
	if len(t.Overrides) > 0 {
		rows = append(rows, []string{"", "overridden", formatOverrides(t.Overrides, now)})
	}
	return align(rows)
}

func settingsRows(t admin.Target) [][]string {
	return [][]string{{printable(t.Target), "down", t.Settings.Down.Summary}, {"", "up", t.Settings.Up.Summary}}
}

// FormatReload returns the output of weir reload: the new settings, and the overrides that
// the reload removed.
func FormatReload(r admin.ReloadResult) string {
	var rows [][]string
	for _, s := range r.LinksAndProxies() {
		rows = append(rows, settingsRows(s.Target)...)
	}
	var text strings.Builder
	text.WriteString("Reloaded. The settings are now:\n" + align(rows))
	for _, target := range slices.Sorted(maps.Keys(r.Dropped)) {
		fmt.Fprintf(&text, "Dropped from %s: %s\n", printable(target), formatOverrides(r.Dropped[target], r.Time))
	}
	return text.String() + FormatPortErrors(r.Status)
}

func formatOverrides(all []admin.Override, now time.Time) string {
	var words []string
	for _, o := range all {
		word := o.Key + "=" + printable(o.Value)
		if !o.Until.IsZero() {
			word += fmt.Sprintf(" (for %s)", o.Until.Sub(now).Round(100*time.Millisecond))
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

// formatCounts formats counters by reason, like "3 as denied, 1 as outage".
func formatCounts(byReason map[string]int64) string {
	var words []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		words = append(words, humanize.Comma(byReason[reason])+" as "+reason)
	}
	return strings.Join(words, ", ")
}

// align returns rows of cells as text in aligned columns.
func align(rows [][]string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // A write to a strings.Builder cannot fail.
	return text.String()
}

// printable quotes text that has unprintable characters, so that a name cannot inject terminal
// escape sequences.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// rounded rounds n to three significant digits.
func rounded(n float64) float64 {
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 3, 64), 64) // The output of FormatFloat always parses.
	return n
}

func formatRate(r shaper.Rate) string {
	return config.FormatBits(shaper.Rate(rounded(float64(r)*8) / 8))
}

func formatSize(n int64) string { return config.FormatSize(int64(rounded(float64(n)))) }

func formatWait(seconds float64) string {
	if seconds < 0.00005 {
		return "-"
	}
	return humanize.Ftoa(math.Round(rounded(seconds*1000)*10)/10) + " ms"
}
