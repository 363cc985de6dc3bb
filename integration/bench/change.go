package main

import (
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// liveChanges repeatedly sets and removes a delay through the admin API, while 1000 connections are
// blocked. It measures the time that an API call takes, and the time from a request to remove the
// delay until a delayed message is echoed. Both are in milliseconds.
func liveChanges(c contender) ([]float64, error) {
	admin, err := freeAddress()
	if err != nil {
		return nil, err
	}
	tb, _, err := c.setUpTCP(workload{rate: shaper.Gbit, admin: admin})
	if err != nil {
		return nil, err
	}
	defer tb.close()
	var conn *net.TCPConn
	for i := 0; i < 1000 && err == nil; i++ {
		_, err = tb.connect(download, "") // Nothing reads from this connection.
	}
	if err == nil {
		conn, err = tb.connect(echo, "")
	}
	time.Sleep(measureTime) // Wait until the buffers of all the downloads are full.

	var calls, effects []float64
	set := func(delay string) time.Time {
		start := time.Now()
		err = errors.Join(err, callAPI(http.MethodPatch, admin, "/api/v1/proxies/bench", `{"up.delay": "`+delay+`"}`))
		calls = append(calls, milliseconds(time.Since(start)))
		return start
	}
	for i := 0; i < 50 && err == nil; i++ {
		set("1m")
		answered := make(chan error)
		go func() { answered <- exchange(conn, []byte("?")) }()
		time.Sleep(20 * time.Millisecond)
		if asked := set("0"); err == nil {
			err = <-answered
			effects = append(effects, milliseconds(time.Since(asked)))
		}
	}
	return []float64{probe.Quantile(calls, 0.95), probe.Quantile(effects, 1)}, err
}
