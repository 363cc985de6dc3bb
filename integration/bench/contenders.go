package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// unreachable is a limit that no contender reaches, and that all can express.
const unreachable = 32 * shaper.Gbit

// work is what a proxy is set up for. The rate holds in each direction.
type work struct {
	rate   shaper.Rate
	shared bool // one limit for all connections, instead of one each
	udp    bool
	delay  time.Duration // each way
	queue  time.Duration // for datagrams; without one they are not expected to be shaped

	listen, upstream string
	admin            string // weir's
}

// buffer returns the size that suits a peer: large ones cost memory and
// smoothness, and small ones speed.
func (w work) buffer() int {
	if w.rate >= shaper.Gbit {
		return 256 << 10
	}
	return 16 << 10
}

// A contender is weir or a peer.
type contender struct {
	name, program string
	dir           string // for its files
	// launch returns [errors.ErrUnsupported] for work that it has no feature for.
	launch func(contender, work) (*process.Process, error)
}

func findPeers(dir string) (found []contender) {
	for _, c := range []contender{
		{name: "HAProxy", program: "haproxy", launch: launchHAProxy},
		{name: "nginx", program: "nginx", launch: launchNginx},
		{name: "Toxiproxy", program: "toxiproxy-server", launch: launchToxiproxy},
	} {
		c.dir = dir
		// Starting one also finds a HAProxy before 2.7, or an nginx without stream.
		_, err := exec.LookPath(c.program)
		if err == nil {
			var r *rig
			if r, err = c.setUp(work{rate: shaper.Mbit}, probe.Echo); err == nil {
				r.close()
				found = append(found, c)
				continue
			}
		}
		log.Printf("skipping %s: %v", c.name, err)
	}
	return found
}

// runWith starts the program with args, and then the name of a file with text.
func (c contender) runWith(text string, args ...string) (*process.Process, error) {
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

func launchWeir(c contender, w work) (*process.Process, error) {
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
	return c.runWith(text, "run", "--config")
}

func launchHAProxy(c contender, w work) (*process.Process, error) {
	if w.udp || w.delay > 0 {
		return nil, errors.ErrUnsupported
	}
	limit := fmt.Sprintf("default-limit %.0f default-period 1s", w.rate)
	if w.shared {
		limit = fmt.Sprintf("limit %.0f key int(1)", w.rate)
	}
	return c.runWith(fmt.Sprintf(`global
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
`, w.buffer(), w.listen, limit, min(int(w.rate/100), 2896), w.upstream), "-db", "-f")
}

func launchNginx(c contender, w work) (*process.Process, error) {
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
	return c.runWith(fmt.Sprintf(`%s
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
`, module, c.dir, w.listen, udp, w.upstream, w.buffer(), int64(w.rate)), "-e", "stderr", "-c")
}

func launchToxiproxy(c contender, w work) (*process.Process, error) {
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
	post := func(path, body string) error {
		request, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, "http://"+api+path, strings.NewReader(body)) // it is well formed
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("POST %s: %s", path, response.Status)
		}
		return nil
	}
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
