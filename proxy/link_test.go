package proxy

import (
	"testing"
	"time"

	"github.com/weir/weir/shaper"
)

func TestARemovedLinkLosesItsLimitsUnlessTheServerIsClosed(t *testing.T) {
	t.Parallel()
	removeLink := func() (*Server, *link) {
		server, cfg := startFile(t, "link = \"wan\"\n[link.wan]\nrate = \"1mbit\"")
		l := server.links["wan"]
		cfg.Links, cfg.Proxies[0].Link, cfg.Drain = nil, "", time.Millisecond
		if err := server.Apply(cfg); err != nil {
			t.Fatal(err)
		}
		return server, l
	}
	server, ofClosed := removeLink()
	server.Close()
	running, ofRunning := removeLink()
	running.background.Wait()
	if rate := downRate(ofRunning); rate != 0 {
		t.Errorf("after the drain time, the rate is %v", rate)
	}
	if downRate(ofClosed) == 0 {
		t.Error("the limits were removed although the server was closed")
	}
}

// downRate returns what a single flow would get of a link.
func downRate(l *link) shaper.Rate {
	rate, _ := shaper.New(shaper.Settings{Link: l.shapers.Down}).FairShare(shaper.Client{}, nil)
	return rate
}
