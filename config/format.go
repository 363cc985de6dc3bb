package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/queue"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// unlimited is the word for a rate that is not set.
const unlimited = "unlimited"

// FormatState returns a state as it is written in a file.
func FormatState(s fault.State) string { return states.format(s) }

// FormatBits returns a rate in bits per second: "10 Mbit/s".
func FormatBits(r shaper.Rate) string { return formatSI(float64(r)*8, "bit/s") }

// FormatSize returns a number of bytes: "62.5 kB", or "64 KiB" for a power of two.
func FormatSize(bytes int64) string {
	if bytes >= 1<<10 && bytes&(bytes-1) == 0 {
		return strings.Replace(humanize.IBytes(uint64(bytes)), ".0 ", " ", 1)
	}
	return formatSI(float64(bytes), "B")
}

// formatSI returns n with an SI prefix, to three decimal places.
func formatSI(n float64, unit string) string {
	prefix := ""
	if n >= 1000 {
		n, prefix = humanize.ComputeSI(n)
	}
	return humanize.Ftoa(math.Round(n*1000)/1000) + " " + prefix + unit
}

// formatRate returns a rate in both bits and bytes: "10 Mbit/s (1.25 MB/s)".
func formatRate(r shaper.Rate) string {
	return fmt.Sprintf("%s (%s)", FormatBits(r), formatSI(float64(r), "B/s"))
}

func formatPacketRate(r shaper.PacketRate) string { return humanize.Ftoa(float64(r)) + " packets/s" }

// formatByteLimit returns a limit's byte rate or trace, or "" if the limit has neither.
func formatByteLimit(l shaper.Limit) string {
	if l.Trace != nil {
		return fmt.Sprintf("a trace of %s, on average %s", l.Trace.Period(), formatRate(l.Rate))
	}
	return textIf(l.Rate > 0, formatRate(l.Rate))
}

// formatByteBucket returns a limit's byte rate with its burst and queue, or "" if there is no byte rate.
func formatByteBucket(l shaper.Limit) string {
	if l.Rate == 0 {
		return ""
	}
	return fmt.Sprintf("%s, burst %s, queue %s", formatByteLimit(l), FormatSize(int64(l.Burst)), formatQueue(l.Queue, l.Queue.Bytes == math.MaxInt))
}

// formatPacketBucket is like formatByteBucket, for the limit's datagram rate.
func formatPacketBucket(l shaper.Limit) string {
	if l.PacketRate == 0 {
		return ""
	}
	return fmt.Sprintf("%s, burst %d, queue %s", formatPacketRate(l.PacketRate), l.PacketBurst, formatQueue(l.Queue, l.Queue.Packets < math.MaxInt))
}

func formatQueue(limit queue.Load, inPackets bool) string {
	if inPackets {
		return fmt.Sprintf("%d packets", limit.Packets)
	}
	return FormatSize(int64(limit.Bytes))
}

func formatPercentage(p fault.Probability) string {
	return strconv.FormatFloat(float64(p)*100, 'g', 10, 64) + "%"
}

// textIf returns text if the condition is true, and "" otherwise.
func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
