package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/weir/weir/integration/process"
	"github.com/weir/weir/internal/probe"
	"github.com/weir/weir/shaper"
)

// unreachableRate is a limit that every contender can be configured with and that none can reach.
const unreachableRate = 32 * shaper.Gbit

// A workload describes how to configure a contender. The rate and the delay apply in each direction.
type workload struct {
	rate   shaper.Rate
	shared bool // All connections share one limit, instead of each having its own.
	udp    bool
	delay  time.Duration
	queue  time.Duration // The length of the UDP queue. A contender without such a queue is skipped if this is set.

	listen, upstream string
	admin            string // The address of weir's admin API, if the trial needs it.
}

// bufferSize returns the buffer size that shows a peer at its best. Large buffers use more memory and
// make traffic burstier, and small buffers limit throughput.
func (w workload) bufferSize() int {
	if w.rate >= shaper.Gbit {
		return 256 << 10
	}
	return 16 << 10
}

// A contender is a program that is measured: weir or one of its peers.
type contender struct {
	name, program string
	dir           string // The directory for configuration files.
	// launch starts the program. It returns [errors.ErrUnsupported] if the program lacks a feature
	// that the workload needs.
	launch func(contender, workload) (*process.Process, error)
}

// findPeers returns the peers that are installed and able to start.
func findPeers(dir string) (found []contender) {
	for _, c := range []contender{
		{name: "HAProxy", program: "haproxy", launch: launchHAProxy},
		{name: "nginx", program: "nginx", launch: launchNginx},
		{name: "Toxiproxy", program: "toxiproxy-server", launch: launchToxiproxy},
	} {
		c.dir = dir
		// A trial start also detects HAProxy older than 2.7, and nginx without the stream module.
		_, err := exec.LookPath(c.program)
		if err == nil {
			var tb *testbed
			if tb, err = c.setUp(workload{rate: shaper.Mbit}, probe.Echo); err == nil {
				tb.close()
				found = append(found, c)
				continue
			}
		}
		log.Printf("skipping %s: %v", c.name, err)
	}
	return found
}

// startWithConfig writes text to a temporary file, and starts the program with args followed by that
// file's name.
func (c contender) startWithConfig(text string, args ...string) (*process.Process, error) {
	file, err := os.CreateTemp(c.dir, "*.conf")
	if err != nil {
		return nil, err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	return process.Start(c.program, append(args, file.Name())...)
}

func launchWeir(c contender, w workload) (*process.Process, error) {
	key, protocol := "connection_rate", "tcp"
	if w.shared {
		key = "rate"
	}
	if w.udp {
		protocol = "both"
	}
	text := fmt.Sprintf("[proxy.bench]\nlisten = %q\nupstream = %q\nprotocol = %q\n%s = \"%.0fB/s\"\n", w.listen, w.upstream, protocol, key, w.rate)
	text += fmt.Sprintf("delay = %q\n", w.delay)
	if w.queue > 0 {
		text += fmt.Sprintf("queue = %q\n", w.queue)
	}
	if w.admin != "" {
		text += fmt.Sprintf("[admin]\nlisten = %q\n", w.admin)
	}
	return c.startWithConfig(text, "run", "--config")
}

func launchHAProxy(c contender, w workload) (*process.Process, error) {
	if w.udp || w.delay > 0 {
		return nil, errors.ErrUnsupported
	}
	limit := fmt.Sprintf("default-limit %.0f default-period 1s", w.rate)
	if w.shared {
		limit = fmt.Sprintf("limit %.0f key int(1)", w.rate)
	}
	return c.startWithConfig(fmt.Sprintf(`global
	nbthread 1
	maxconn 8500
	tune.bufsize %d
listen bench
.if version_atleast(3.3)
	bind %[2]s cc reno
	default-server cc reno
.else
	bind %[2]s
.endif
	timeout connect 10s
	timeout client 1h
	timeout server 1h
	stick-table type integer size 16 store bytes_in_rate(1s),bytes_out_rate(1s)
	filter bwlim-in up %[3]s min-size %[4]d
	filter bwlim-out down %[3]s min-size %[4]d
	tcp-request content set-bandwidth-limit up
	tcp-request content set-bandwidth-limit down
	server upstream %[5]s
`, w.bufferSize(), w.listen, limit, min(int(w.rate/100), 2896), w.upstream), "-db", "-f")
}

func launchNginx(c contender, w workload) (*process.Process, error) {
	if w.shared || w.queue > 0 || w.delay > 0 {
		return nil, errors.ErrUnsupported
	}
	var module, udp string
	if build, _ := exec.CommandContext(context.Background(), c.program, "-V").CombinedOutput(); strings.Contains(string(build), "--with-stream=dynamic") {
		_, path, _ := strings.Cut(string(build), "--modules-path=")
		path, _, _ = strings.Cut(path, " ")
		module = fmt.Sprintf("load_module %s/ngx_stream_module.so;", cmp.Or(path, "modules"))
	}
	if w.udp {
		udp = fmt.Sprintf("listen %s udp rcvbuf=4m sndbuf=4m;", w.listen)
	}
	return c.startWithConfig(fmt.Sprintf(`%s
daemon off;
master_process off;
pid %s/nginx.pid;
events { worker_connections 17000; multi_accept on; }
stream { server {
	listen %s backlog=4096;
	%s
	proxy_pass %s;
	proxy_buffer_size %d;
	proxy_download_rate %[7]d;
	proxy_upload_rate %[7]d;
} }
`, module, c.dir, w.listen, udp, w.upstream, w.bufferSize(), int64(w.rate)), "-e", "stderr", "-c")
}

// launchToxiproxy starts Toxiproxy, or weir in its Toxiproxy mode, and configures it through the API.
func launchToxiproxy(c contender, w workload) (*process.Process, error) {
	if w.shared || w.udp {
		return nil, errors.ErrUnsupported
	}
	api, err := freeAddress()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(api)
	command := []string{"LOG_LEVEL=fatal", c.program}
	if c.name == "weir" {
		command = append(command, "toxiproxy")
	}
	p, err := process.Start("env", append(command, "-host", host, "-port", port)...)
	if err != nil {
		return nil, err
	}
	post := func(path, body string) error { return callAPI(http.MethodPost, api, path, body) }
	err = errors.Join(
		p.Await(func() bool { return accepts(api) }),
		post("/proxies", fmt.Sprintf(`{"name": "bench", "listen": %q, "upstream": %q}`, w.listen, w.upstream)))
	const toxic = `{"type": %q, "stream": %q, "attributes": {%q: %d}}`
	for _, stream := range []string{"upstream", "downstream"} {
		err = errors.Join(err, post("/proxies/bench/toxics", fmt.Sprintf(toxic, "bandwidth", stream, "rate", int(w.rate/shaper.KB))))
		if w.delay > 0 {
			err = errors.Join(err, post("/proxies/bench/toxics", fmt.Sprintf(toxic, "latency", stream, "latency", w.delay.Milliseconds())))
		}
	}
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// callAPI sends an HTTP request to a contender's API, and fails unless the status is 2xx. Each call
// uses a new connection, as "weir set" does.
func callAPI(method, address, path, body string) error {
	request, err := http.NewRequestWithContext(context.Background(), method, "http://"+address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
