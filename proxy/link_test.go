package proxy

import (
	"testing"
	"time"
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
	if rate := ofRunning.shapers.Down.Rate(); rate != 0 {
		t.Errorf("after the drain time, the rate is %v", rate)
	}
	if ofClosed.shapers.Down.Rate() == 0 {
		t.Error("the limits were removed although the server was closed")
	}
}
