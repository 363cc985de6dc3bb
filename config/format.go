package config

import (
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// formatRate returns a rate both ways: "10 Mbit/s (1.25 MB/s)".
func formatRate(r shaper.Rate) string {
	if r == 0 {
		return "unlimited"
	}
	return fmt.Sprintf("%s (%s)", FormatBits(r), decimal(float64(r), "B/s"))
}

// FormatBits returns a rate in bits: "10 Mbit/s".
func FormatBits(r shaper.Rate) string { return decimal(float64(r)*8, "bit/s") }

// FormatSize returns a number of bytes: "62.5 kB".
func FormatSize(bytes int64) string {
	if bytes >= 1<<10 && bytes&(bytes-1) == 0 {
		return strings.Replace(humanize.IBytes(uint64(bytes)), ".0 ", " ", 1)
	}
	return decimal(float64(bytes), "B")
}

// decimal returns n with a decimal prefix, to three places.
func decimal(n float64, unit string) string {
	prefix := ""
	if n >= 1000 {
		n, prefix = humanize.ComputeSI(n)
	}
	return humanize.Ftoa(math.Round(n*1000)/1000) + " " + prefix + unit
}

func formatPacketRate(r shaper.PacketRate) string {
	if r == 0 {
		return "unlimited"
	}
	return humanize.Ftoa(float64(r)) + " packets/s"
}

// formatBucket returns a limit's byte bucket with its burst and queue.
func formatBucket(l shaper.Limit) string {
	if l.Rate == 0 {
		return formatRate(0)
	}
	return fmt.Sprintf("%s%s, burst %s, queue %s", formatTrace(l.Trace), formatRate(l.Rate), FormatSize(int64(l.Burst)), formatQueue(l.Queue, l.Queue.Bytes == math.MaxInt))
}

// formatPacketBucket is the same for its datagram bucket.
func formatPacketBucket(l shaper.Limit) string {
	if l.PacketRate == 0 {
		return formatPacketRate(0)
	}
	return fmt.Sprintf("%s, burst %d, queue %s", formatPacketRate(l.PacketRate), l.PacketBurst, formatQueue(l.Queue, l.Queue.Packets < math.MaxInt))
}

func formatQueue(bound queue.Load, inPackets bool) string {
	if inPackets {
		return fmt.Sprintf("%d packets", bound.Packets)
	}
	return FormatSize(int64(bound.Bytes))
}

// FormatLimits returns the rates and faults that are set in s, on one line.
func FormatLimits(s Shaping) string {
	var limits []string
	add := func(set bool, rate, whose string) {
		if set {
			limits = append(limits, rate+whose)
		}
	}
	total := s.levels().Total.Rate
	add(total > 0, formatTrace(s.Trace)+formatRate(total), "")
	add(s.ClientRate > 0, formatRate(s.ClientRate), " for each client")
	add(s.ConnectionRate > 0, formatRate(s.ConnectionRate), " for each connection")
	add(s.PacketRate > 0, formatPacketRate(s.PacketRate), "")
	add(s.ClientPacketRate > 0, formatPacketRate(s.ClientPacketRate), " for each client")
	add(s.Guarantee > 0, formatRate(s.Guarantee), " guaranteed")
	add(limits == nil, formatRate(0), "")
	for _, k := range faultKeys {
		add(k.show(&s) != "", k.name+" ", k.show(&s))
	}
	return strings.Join(limits, ", ")
}

func formatTrace(t *shaper.Trace) string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("a trace of %s, on average ", t.Period())
}

func formatShare(s fault.Probability) string {
	return strconv.FormatFloat(float64(s)*100, 'g', 10, 64) + "%"
}

func formatCut(a shaper.Amount) string {
	if a.Unit == shaper.TimeUnit {
		return time.Duration(a.N).String()
	}
	return unless(a.Unit == shaper.DefaultUnit, fmt.Sprint(a.N, " B")) // every byte of it counts
}

func formatPrefixes(prefixes []netip.Prefix, space string) string {
	words := make([]string, len(prefixes))
	for i, p := range prefixes {
		words[i] = p.String()
	}
	return strings.Join(words, ","+space)
}

// unless returns text, or nothing if it is not set.
func unless(unset bool, text string) string {
	if unset {
		return ""
	}
	return text
}
