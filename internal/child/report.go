package child

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper/fault"
)

// report writes a line for each proxy that was reached, and reports whether any was.
func (c Command) report(snapshot proxy.Snapshot) (used bool) {
	for _, p := range c.config.Proxies {
		s := snapshot.Proxies[p.Name]
		if s.Cut += s.Refusals[listener.InOutage]; s.Opened-s.Silent+s.Cut == 0 {
			continue
		}
		// A browser's calls home that all failed are not the test's traffic.
		used = used || p.Upstream != listener.Forward || len(s.Destinations) > 0 || s.Cut > 0 || s.Failed == 0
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
		add(s.Up.Drops.Total()+s.Down.Drops.Total(), "dropped")
		if n := s.Up.LostSegments + s.Down.LostSegments; n > 0 {
			parts = append(parts, english.Plural(int(n), "lost segment", ""))
		}
		add(s.Cut, "cut")
		add(s.Refusals.Total()-s.Refusals[listener.InOutage], "turned away")
		add(s.Failed, "failed to connect")

		who := "weir"
		if len(c.config.Proxies) > 1 {
			who = fmt.Sprintf("weir: proxy %q", p.Name)
		}
		fmt.Fprintf(c.Report, "%s: %s; seed %d\n", who, strings.Join(parts, ", "), s.Seed)
		if len(s.Destinations) > 0 {
			fmt.Fprintf(c.Report, "%s: it reached %q\n", who, s.Destinations)
		}
	}
	return used
}

func (c Command) whyUnused(server *proxy.Server) string {
	const start, end = "weir: nothing came through, so nothing was shaped.\n", "To accept that, pass --allow-unused.\n"
	for _, p := range c.config.Proxies {
		if server.Snapshot().Proxies[p.Name].Refusals[listener.Denied] > 0 {
			return start + "The command was turned away by allow or deny.\n" + end
		}
		if refuses(p) {
			return start + "With state = \"refuse\" the port is closed, so weir cannot tell whether the command tried it.\n" + end
		}
	}
	if c.forward() == nil {
		return fmt.Sprintf("%sThe command must connect to weir's address, %s, and not to the upstream. It is in WEIR_ADDRESS.\n%s",
			start, server.Addr(c.config.Proxies[0].Name), end)
	}
	return start + `Some programs ignore the proxy variables, and many exempt localhost, as Go programs do.
For those, put weir in front of the server:
    weir exec --listen 8081 --upstream localhost:8080 [flags] -- COMMAND (with port 8081)
` + end
}

// refuses reports whether a proxy's port is closed, always or at times.
func refuses(p config.Proxy) bool {
	return max(p.Up.State, p.Down.State) == fault.Refuse || slices.ContainsFunc(p.Rules, func(r config.Rule) bool {
		var up, down config.Shaping
		r.Apply(config.Up, &up)
		r.Apply(config.Down, &down)
		return max(up.State, down.State) == fault.Refuse
	})
}
