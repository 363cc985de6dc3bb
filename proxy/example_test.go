package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper"
)

// This example puts a slow network in front of an HTTP server, as a test would.
func Example() {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 25_000))
	}))
	defer app.Close()

	server, err := proxy.Start(config.Config{Proxies: []config.Proxy{{
		Name:     "app",
		Listen:   "127.0.0.1:0",
		Upstream: app.Listener.Addr().String(),
		Down:     config.Shaping{Rate: 1 * shaper.Mbit, Delay: 50 * time.Millisecond},
	}}}, proxy.Options{})
	if err != nil {
		panic(err)
	}
	defer server.Close()

	start := time.Now()
	response, err := http.Get("http://" + server.Addr("app"))
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	n, _ := io.Copy(io.Discard, response.Body)
	fmt.Println(n, "bytes; slowed:", time.Since(start) > 200*time.Millisecond)
	// Output: 25000 bytes; slowed: true
}
