package proxy_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

func TestABlockedLoggerDoesNotBlockTheServer(t *testing.T) {
	unread, pipe := io.Pipe()
	defer unread.Close()
	server := start(t, config.Proxy{Upstream: "127.0.0.1:1"}, proxy.Options{Log: slog.New(slog.NewTextHandler(pipe, nil))})
	for i := 0; server.DroppedLogLines() == 0; i++ {
		if i == 100_000 {
			t.Fatal("the queue of log lines has no bound")
		}
		must(t, server.Set("test", config.Patch{"delay": fmt.Sprint(i%2+1, "ms")}, 0))
	}
	server.Close()
}

func TestStartingMaxProxiesDropsNoLogLine(t *testing.T) {
	// Nothing reads the log until Start has returned, as if the reader were starved of CPU time.
	reader, pipe := io.Pipe()
	var cfg config.Config
	for i := range config.MaxProxies {
		p := config.Proxy{Name: fmt.Sprint("proxy-", i), Listen: fmt.Sprintf("127.1.%d.%d:0", i/250, i%250+1), Upstream: "127.0.0.1:1"}
		cfg.Proxies = append(cfg.Proxies, p)
	}
	server, err := proxy.Start(cfg, proxy.Options{Log: slog.New(slog.NewTextHandler(pipe, nil))})
	if err != nil {
		_ = reader.Close()
		t.Skip("this needs all of 127.0.0.0/8, and many descriptors:", err)
	}
	var log bytes.Buffer
	copied := make(chan error)
	go func() {
		_, err := io.Copy(&log, reader)
		copied <- err
	}()
	server.Close()
	must(t, pipe.Close())
	must(t, <-copied)
	if lines := strings.Count(log.String(), "msg=listening"); lines != config.MaxProxies {
		t.Errorf("%d proxies were logged", lines)
	}
}
