package console

import (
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

	"github.com/weir/weir/cmd/weir/internal/admin"
	"github.com/weir/weir/config"
	"github.com/weir/weir/shaper"
)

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
