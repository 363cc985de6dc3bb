package proxy

import (
	"testing"
	"time"

	"github.com/weir/weir/config"
)

// startFile runs one proxy named p. The TOML in more is appended to the table of that proxy.
func startFile(t *testing.T, more string) (*Server, config.Config) {
	t.Helper()
	cfg, err := config.Parse("weir.toml", []byte("[proxy.p]\nlisten = 0\nupstream = \"127.0.0.1:1\"\n"+more))
	if err != nil {
		t.Fatal(err)
	}
	server, err := Start(cfg, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server, cfg
}

func connectDelay(server *Server) time.Duration {
	s := server.Snapshot().Proxies["p"].InForce
	return max(s.Up.Faults(&s.Down).ConnectDelay, s.Down.Faults(&s.Up).ConnectDelay)
}

func TestConnectDelayFollowsAProfilesDelaysUnlessItIsSet(t *testing.T) {
	const ms = time.Millisecond
	for text, want := range map[string]time.Duration{
		``:                                    0,
		`profile = "3g"`:                      300 * ms,
		`down.delay = "50ms"`:                 0,
		"profile = \"3g\"\ndelay = \"50ms\"":  100 * ms,
		"profile = \"3g\"\nconnect_delay = 0": 0,
		"profile = \"3g\"\nup.connect_delay = \"5ms\"":                 5 * ms,
		"profile = \"3g\"\n[[proxy.p.rule]]\ndelay = \"1s\"":           2 * time.Second,
		"connect_delay = 0\n[[proxy.p.rule]]\nprofile = \"3g\"":        0,
		"connect_delay = 0\n[[proxy.p.rule]]\nconnect_delay = \"5ms\"": 5 * ms,
		"connect_delay = \"5ms\"\n[[proxy.p.rule]]\ndelay = \"1s\"":    5 * ms,
	} {
		if server, _ := startFile(t, text); connectDelay(server) != want {
			t.Errorf("%q gives %v, want %v", text, connectDelay(server), want)
		}
	}
	server, _ := startFile(t, `profile = "3g"`)
	if err := server.Set("p", config.Patch{"delay": "10ms"}, 0); err != nil || connectDelay(server) != 20*ms {
		t.Errorf("an override gives %v and %v", connectDelay(server), err)
	}
}
