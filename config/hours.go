package config

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Hours are a span of the wall clock on some days of the week. A span that
// crosses midnight belongs to the day that it starts on. The zero value
// includes all times.
type Hours struct {
	days     [7]bool // Indexed by time.Weekday.
	from, to time.Duration
	text     string
}

var (
	spanPattern = regexp.MustCompile(`^(.*?)[\s,]*(\d{1,2}):(\d\d)\s*-\s*(\d{1,2}):(\d\d)$`)
	errHours    = errors.New(`is not days and a span of the 24-hour clock: write it like "mon-fri 09:00-18:00", "22:00-06:00" or "sat,sun"`)
)

// ParseHours reads "mon-fri 09:00-18:00". Either the days or the span may be left out.
func ParseHours(text string) (Hours, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), " "))
	h := Hours{to: day, text: strings.ReplaceAll(text, "–", "-")}
	days := h.text
	if m := spanPattern.FindStringSubmatch(h.text); m != nil {
		days, h.from, h.to = m[1], timeOfDay(m[2], m[3]), timeOfDay(m[4], m[5])
		if h.from >= day || h.to > day {
			return Hours{}, errHours
		} else if h.from == h.to {
			return Hours{}, errors.New(`starts when it ends: for the whole day, write "00:00-24:00"`)
		}
		days = cmp.Or(days, "mon-sun")
	}
	for part := range strings.SplitSeq(days, ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		d, end := weekday(first), weekday(last)
		if d < 0 || end < 0 {
			return Hours{}, errHours
		}
		for ; d != end; d = (d + 1) % 7 {
			h.days[d] = true
		}
		h.days[end] = true
	}
	return h, nil
}

// timeOfDay returns the time since midnight, or more than a day if the digits are not a valid time.
func timeOfDay(hours, minutes string) time.Duration {
	h, _ := strconv.Atoi(hours) // spanPattern has matched only digits.
	m, _ := strconv.Atoi(minutes)
	if m > 59 {
		return 2 * day
	}
	return time.Duration(h)*time.Hour + time.Duration(m)*time.Minute
}

// weekday returns the time.Weekday whose name starts with the given three or more letters, or -1.
func weekday(name string) int {
	name = strings.TrimSpace(name)
	return slices.IndexFunc([]string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"},
		func(full string) bool { return len(name) >= 3 && strings.HasPrefix(full, name) })
}

// String returns the hours as they were written, or "" for the zero value.
func (h Hours) String() string { return h.text }

// Holds reports whether t is within the hours, in t's own zone.
func (h Hours) Holds(t time.Time) bool {
	now, today := wallClock(t), t.Weekday()
	switch {
	case h.text == "":
		return true
	case h.from < h.to:
		return h.days[today] && now >= h.from && now < h.to
	default:
		return h.days[today] && now >= h.from || h.days[(today+6)%7] && now < h.to
	}
}

// Next returns the first time after t at which Holds changes, or the zero time
// if it never does.
func (h Hours) Next(t time.Time) time.Time {
	// Each step goes to the next start or end of the span, or to a change of the zone's
	// offset. Two steps a day cover more than two weeks.
	const steps = 40
	was := h.Holds(t)
	for range steps {
		// until returns the time to the next occurrence of a time of day: above zero, and at most a day.
		until := func(edge time.Duration) time.Duration { return (edge-wallClock(t)+2*day-1)%day + 1 }
		next := t.Add(min(until(h.from), until(h.to)))
		if _, change := t.ZoneBounds(); change.After(t) && change.Before(next) {
			next = change
		}
		if t = next; h.Holds(t) != was {
			return t
		}
	}
	return time.Time{}
}

// weeklyEdges returns zero, and each offset from the start of a week at which the hours
// may start or end.
func (h Hours) weeklyEdges() []time.Duration {
	edges := []time.Duration{0}
	for midnight := time.Duration(0); h.text != "" && midnight < 7*day; midnight += day {
		edges = append(edges, midnight+h.from, midnight+h.to%day)
	}
	return edges
}

// wallClock returns the time of day that a clock shows at t.
func wallClock(t time.Time) time.Duration {
	h, m, s := t.Clock()
	return time.Duration((h*60+m)*60+s)*time.Second + time.Duration(t.Nanosecond())
}
