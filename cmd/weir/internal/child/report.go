package child

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper/fault"
)

// print writes a message to c.Report, regardless of the log level.
func (c Command) print(level slog.Level, message string, attrs ...slog.Attr) {
	if c.JSON {
		slog.New(slog.NewJSONHandler(c.Report, nil)).LogAttrs(context.Background(), level, message, attrs...)
	} else {
		fmt.Fprintln(c.Report, "weir:", message)
	}
}

// summarize prints the traffic of each proxy. It returns a message if the run should fail,
// because the forward proxy refused a request or because no traffic was shaped.
func (c Command) summarize(snapshot proxy.Snapshot) (failure string) {
	var (
		used        bool
		refused     int64
		unreachable []string
	)
	for _, p := range c.config.Proxies {
		s := snapshot.Proxies[p.Name]
		// A connection that an outage refused was shaped as configured, so count it as cut.
		s.Cut += s.Refusals[listener.InOutage]
		s.Refusals[listener.InOutage] = 0
		if s.Opened-s.Silent+s.Cut == 0 {
			continue
		}
		for _, u := range s.Upstreams {
			if u.Failures > 0 {
				s.Unreachable = append(s.Unreachable, u.Address)
			}
		}
		// A forward proxy does not count as used if it reached no host. The failed requests may
		// be only a browser's background traffic, while the test itself bypassed the proxy.
		onlyFailures := p.Upstream == config.Forward && s.Failed > 0 && len(s.Destinations) == 0 && s.Cut == 0
		used = used || !onlyFailures
		refused += s.Refusals[listener.BadRequest] + s.Refusals[listener.Forbidden]
		unreachable = append(unreachable, s.Unreachable...)
		if c.JSON {
			c.print(slog.LevelInfo, "summary", summaryAttrs(&s)...)
		} else {
			c.writeSummary(&s)
		}
	}

	switch {
	case refused > 0:
		return fmt.Sprintf("the forward proxy refused %s, so the command did not get what it asked for.", english.Plural(int(refused), "request", ""))
	case used || c.AllowUnused:
		return ""
	case unreachable != nil:
		return fmt.Sprintf("nothing was shaped, because every host that the command asked for was down: %q.\n%s", unreachable, acceptUnused)
	default:
		return "nothing came through, so nothing was shaped.\n" + c.whyUnused(snapshot) + "\n" + acceptUnused
	}
}

const acceptUnused = "If that is expected, pass --allow-unused."

// drops returns the dropped datagrams of both directions, by reason.
func drops(s *proxy.Status) listener.Drops {
	sum := s.Up.Drops
	for why, n := range s.Down.Drops {
		sum[why] += n
	}
	return sum
}

func summaryAttrs(s *proxy.Status) []slog.Attr {
	return []slog.Attr{
		slog.String("proxy", s.Config.Name),
		slog.Int64("connections", s.Opened),
		slog.Int64("up_bytes", s.Up.Bytes),
		slog.Int64("down_bytes", s.Down.Bytes),
		slog.GroupAttrs("dropped", listener.Attrs(drops(s).All())...),
		slog.Int64("lost_segments", s.Up.LostSegments+s.Down.LostSegments),
		slog.Int64("cut", s.Cut),
		slog.GroupAttrs("refused", listener.Attrs(s.Refusals.All())...),
		slog.Int64("failed", s.Failed),
		slog.Uint64("seed", s.Seed),
		slog.Any("reached", append([]string{}, s.Destinations...)),
		slog.Any("unreachable", append([]string{}, s.Unreachable...)),
	}
}

func (c Command) writeSummary(s *proxy.Status) {
	parts := []string{
		english.Plural(int(s.Opened), "connection", ""),
		config.FormatSize(s.Up.Bytes) + " up",
		config.FormatSize(s.Down.Bytes) + " down",
	}
	add := func(n int64, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", what))
		}
	}
	for why, n := range drops(s).All() {
		add(n, "dropped ("+why+")")
	}
	lost := s.Up.LostSegments + s.Down.LostSegments
	add(lost, english.PluralWord(int(lost), "lost segment", ""))
	add(s.Cut, "cut")
	add(s.Refusals.Total(), "refused")
	add(s.Failed, "failed to connect")

	prefix := ""
	if len(c.config.Proxies) > 1 {
		prefix = fmt.Sprintf("proxy %q: ", s.Config.Name)
	}
	c.print(slog.LevelInfo, fmt.Sprintf("%s%s; seed %d", prefix, strings.Join(parts, ", "), s.Seed))
	if len(s.Destinations) > 0 {
		c.print(slog.LevelInfo, fmt.Sprintf("%sthe command reached %q", prefix, s.Destinations))
	}
	if len(s.Unreachable) > 0 {
		c.print(slog.LevelWarn, fmt.Sprintf("%sweir could not connect to %q", prefix, s.Unreachable))
	}
}

// whyUnused returns the most likely reason that no traffic came through.
func (c Command) whyUnused(snapshot proxy.Snapshot) string {
	for _, p := range c.config.Proxies {
		if snapshot.Proxies[p.Name].Refusals[listener.Denied] > 0 {
			return "The command's connections were refused by the allow or deny list."
		}
		if mayRefuse(p) {
			return `With state = "refuse" the port is closed, so weir cannot tell whether the command tried to connect.`
		}
	}
	if c.forwardProxy() == nil {
		return fmt.Sprintf("The command must connect to weir's address, %s, and not to the upstream. WEIR_ADDRESS holds that address.",
			snapshot.Proxies[c.config.Proxies[0].Name].Addr)
	}
	return `Some programs ignore the proxy variables, and many exempt localhost, as Go programs do.
For such a program, put weir in front of the server, and make COMMAND connect to weir's port:
    weir exec --listen 8081 --upstream localhost:8080 [flags] -- COMMAND`
}

// mayRefuse reports whether a proxy or any of its rules has state = "refuse", which closes the
// port.
func mayRefuse(p config.Proxy) bool {
	return max(p.Up.State, p.Down.State) == fault.Refuse || slices.ContainsFunc(p.Rules, func(r config.Rule) bool {
		var up, down config.Shaping
		r.Apply(config.Up, &up)
		r.Apply(config.Down, &down)
		return max(up.State, down.State) == fault.Refuse
	})
}
