package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/internal/console"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// liveChanges returns the milliseconds that a change takes through the API, and
// those from asking to remove a delay until a message that it holds comes back.
func liveChanges(c contender) ([]float64, error) {
	admin, err := freeAddress()
	if err != nil {
		return nil, err
	}
	r, _, err := c.setUpTCP(work{rate: shaper.Gbit, admin: admin})
	if err != nil {
		return nil, err
	}
	defer r.close()
	var conn *net.TCPConn
	for i := 0; i < 1000 && err == nil; i++ {
		_, err = r.connect(download, "") // and never reads
	}
	if err == nil {
		conn, err = r.connect(echo, "")
	}
	time.Sleep(span) // until all are stuck

	var calls, effects []float64
	set := func(delay string) time.Time {
		start := time.Now()
		_, failure := console.Client{Address: admin}.Set(context.Background(), "bench", config.Patch{"up.delay": delay}, "")
		calls, err = append(calls, time.Since(start).Seconds()*1000), errors.Join(err, failure)
		return start
	}
	for i := 0; i < 50 && err == nil; i++ {
		set("1m")
		answered := make(chan error)
		go func() { answered <- exchange(conn, []byte("?")) }()
		time.Sleep(20 * time.Millisecond)
		if asked := set("0"); err == nil {
			err = <-answered
			effects = append(effects, time.Since(asked).Seconds()*1000)
		}
	}
	return []float64{probe.Quantile(calls, 0.95), probe.Quantile(effects, 1)}, err
}
