package child

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

// report writes a line for each proxy that was reached, and reports whether any was.
func (c Command) report(snapshot proxy.Snapshot) (used bool) {
	for _, p := range c.Config.Proxies {
		s := snapshot.Proxies[p.Name]
		if s.Opened+s.Cut == 0 {
			continue
		}
		used = true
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
		add(s.Up.Drops.Total()+s.Down.Drops.Total(), "datagrams dropped")
		add(s.Up.LostSegments+s.Down.LostSegments, "segments lost")
		add(s.Cut, "cut")
		add(s.Refused+s.Denied, "turned away")
		add(s.Failed, "failed to connect")

		who := "weir"
		if len(c.Config.Proxies) > 1 {
			who = fmt.Sprintf("weir: proxy %q", p.Name)
		}
		fmt.Fprintf(c.Report, "%s: %s; seed %d\n", who, strings.Join(parts, ", "), snapshot.Seeds[p.Name])
	}
	return used
}

func (c Command) whyUnused(server *proxy.Server) string {
	const start, end = "weir: nothing came through, so nothing was shaped.\n", "To accept that, pass --allow-unused.\n"
	if c.forward() == nil {
		return fmt.Sprintf("%sThe command must connect to weir's address, %s, and not to the upstream. It is in WEIR_ADDRESS.\n%s",
			start, server.Addr(c.Config.Proxies[0].Name), end)
	}
	return start + `Some programs ignore the proxy variables, and many exempt localhost, as Go programs and browsers do.
Give Chromium --proxy-bypass-list='<-loopback>'. For any other, put weir in front of its server:
    weir exec --listen 8081 --upstream localhost:8080 [flags] -- COMMAND (with port 8081)
` + end
}
