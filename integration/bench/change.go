package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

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
		failure := override(admin, `{"up.delay": "`+delay+`"}`)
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

// override changes the benchmark's proxy through the admin API, on a new connection as weir set does.
func override(admin, body string) error {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPatch, "http://"+admin+"/api/v1/proxies/bench", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("the admin API answered " + response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
