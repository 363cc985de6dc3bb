package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/shaper"
)

const everyKey = `drain = "3s"
memory = "64MiB"

[proxy."a b"]
down.rate = "unlimited" # a key for one direction wins, even if it comes first
listen = 8_080
upstream = "app.internal:80"
protocol = "both"
sharing = "fifo"
client_prefix = { ipv4 = 24, ipv6 = 56 }
connect_timeout = "1s"
idle_timeout = "1m"
max_connections = 100
udp_replies = 1
rate = "8mbit"
client_rate = "2MB/s"

[proxy."a b".up]
connection_rate = "3kB/s"
packet_rate = "500/s"
client_packet_rate = "50/s"
packet_burst = 5
burst = "10ms"
queue = "100 packets"
overflow = "drop-oldest"
`

var everyField = Config{Drain: 3 * time.Second, Memory: 64 << 20, Proxies: []Proxy{{
	Name: "a b", Listen: "127.0.0.1:8080", Upstream: "app.internal:80", Protocol: Both, Sharing: shaper.FIFO,
	ClientPrefix: shaper.ClientPrefix{IPv4: 24, IPv6: 56}, ConnectTimeout: time.Second, IdleTimeout: time.Minute,
	MaxConnections: 100, UDPReplies: 1,
	Up: Shaping{
		Rate: shaper.MB, ClientRate: 2 * shaper.MB, ConnectionRate: 3 * shaper.KB, PacketRate: 500, ClientPacketRate: 50, PacketBurst: 5,
		Burst: shaper.Time(10 * time.Millisecond), Queue: shaper.Packets(100), Overflow: shaper.DropOldest,
	},
	Down: Shaping{ClientRate: 2 * shaper.MB},
}}}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	windows := strings.ReplaceAll(everyKey, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, text := range map[string]string{
		"plain": everyKey, "CRLF": windows, "byte-order mark": "\ufeff" + windows, "UTF-16": wide,
		"no final newline": strings.TrimSpace(everyKey), "an accented comment": "# café\n" + everyKey,
	} {
		if got, err := Parse("f", []byte(text)); err != nil || !reflect.DeepEqual(got, everyField) {
			t.Errorf("%s: got %+v and %v", name, got, err)
		}
	}
}

func TestFlagsAndFileGiveTheSameConfig(t *testing.T) {
	flags := map[string]string{
		"drain": "3s", "memory": "64MiB", "listen": "8080", "upstream": "app.internal:80", "protocol": "both", "sharing": "fifo",
		"client-prefix-ipv4": "24", "client-prefix-ipv6": "56", "connect-timeout": "1s", "idle-timeout": "1m", "max-connections": "100",
		"udp-replies": "1", "rate": "8mbit", "client-rate": "2MB/s", "down-rate": "unlimited", "up-connection-rate": "3kB/s",
		"up-packet-rate": "500/s", "up-client-packet-rate": "50/s", "up-packet-burst": "5", "up-burst": "10ms",
		"up-queue": "100 packets", "up-overflow": "drop-oldest",
	}
	got, err := FromFlags(func(name string) []string {
		return slices.DeleteFunc([]string{flags[name]}, func(s string) bool { return s == "" })
	})
	if err != nil {
		t.Fatal(err)
	}
	got.Proxies[0].Name = "a b"
	if !reflect.DeepEqual(got, everyField) {
		t.Errorf("got %+v", got)
	}
}

// web is three lines of a valid file.
const web = "[proxy.web]\nlisten = 8080\nupstream = \"app:80\"\n"

func TestEachProblemNamesItsLineKeyAndFix(t *testing.T) {
	second := func(listen, upstream string) string {
		return fmt.Sprintf("[proxy.b]\nlisten = %q\nupstream = %q\n", listen, upstream)
	}
	for text, want := range map[string]string{
		"":                              `f: there is no proxy: add a table like [proxy.web]`,
		"# nothing\ndrain = \"1s\"":     `f: there is no proxy`,
		web + `raet = "1mbit"`:          `f:4: proxy.web.raet: unknown key: did you mean rate?`,
		web + `down_rate = "1mbit"`:     `f:4: proxy.web.down_rate: unknown key: did you mean down.rate?`,
		web + `rate.down = "1mbit"`:     `f:4: proxy.web.rate.down: unknown key: did you mean down.rate?`,
		web + `bandwidth = "1mbit"`:     `f:4: proxy.web.bandwidth: unknown key: did you mean rate?`,
		web + `colour = "red"`:          `f:4: proxy.web.colour: unknown key: common keys here are listen, upstream,`,
		web + `drain = "1s"`:            `f:4: proxy.web.drain: unknown key: it belongs at the top of the file`,
		web + `up.sharing = "fifo"`:     `f:4: proxy.web.up.sharing: unknown key: it belongs to the whole proxy, directly under [proxy.web]`,
		`rate = "1mbit"` + "\n" + web:   `f:1: rate: unknown key: it belongs in a proxy's table`,
		web + `up = "1mbit"`:            `f:4: proxy.web.up: holds shaping keys: write them like up.rate = "10mbit"`,
		web + `client_prefix = 24`:      `f:4: proxy.web.client_prefix: needs a length for each IP version`,
		web + `client_prefix.ipv4 = 33`: `f:4: proxy.web.client_prefix.ipv4: "33" is not a whole number from 1 to 32`,
		web + `rate = ["1mbit"]`:        `f:4: proxy.web.rate: takes one value`,
		web + `rate = 1000`:             `f:4: proxy.web.rate: "1000" has no unit`,
		web + `protocol = "quic"`:       `f:4: proxy.web.protocol: "quic" is not "tcp", "udp" or "both"`,
		web + `listen = 8081`:           `f:4: proxy.web.listen: is given twice: it is on line 2 too`,
		web + "[admin]\nlisten = 8080":  `f:2: proxy.web.listen: tcp port 8080 is taken by admin.listen`,
		web + web:                       `f:4: proxy.web: is given twice: it is on line 1 too`,

		web + `rate = 10mbit`:                           `f:4: not valid TOML (strings must be quoted): text needs quotes, "10mbit"`,
		web + "rate = “10mbit”":                         `f:4: not valid TOML`,
		web + "rate: 10mbit\n\n":                        `f:4: not valid TOML`,
		web + "up = { rate = \"1mbit\" }\nup.burst = 0": `f:5: `,

		"[[proxy]]\nname = \"a\"\nlisten = 1\n[[proxy]]\nlisten = 2": `f:1: proxy: is a list of tables: give each proxy a table with its name, like [proxy.web]`,
		"[proxies.web]\nlisten = 1":                                  `f:1: proxies.web: unknown key: each proxy is a table with its name`,
		"[proxy]\nlisten = 1":                                        `f:2: proxy.listen: belongs to no proxy`,
		"\n[proxy.web]\nlisten = 1":                                  `f:2: proxy.web.upstream: is required`,

		second("1", "https://example.com/x"): `f:3: proxy.b.upstream: "https://example.com/x" is a URL: write host and port alone, "example.com:443"`,
		second("1", "example.com"):           `f:3: proxy.b.upstream: "example.com" is not host:port`,
		second("1", ":80"):                   `f:3: proxy.b.upstream: ":80" has no host: for this host, write "127.0.0.1:80"`,
		second("1", "10.0.0.256:80"):         `f:3: proxy.b.upstream: "10.0.0.256:80" has no valid host`,
		second("::1:80", "a:1"):              `f:2: proxy.b.listen: "::1:80" needs brackets`,
		second("70000", "a:1"):               `f:2: proxy.b.listen: "70000" must end in a port from 1 to 65535`,
		web + second(":8080", "a:1"):         `f:5: proxy.b.listen: tcp port 8080 is taken by proxy.web`,
		second(":80", "localhost:80"):        `f:3: proxy.b.upstream: "localhost:80" leads back to this proxy's own listen address`,
		strings.Replace(web, "app:80", "127.0.0.1:81", 1) + second("81", "127.0.0.1:8080"): `f:6: proxy.b.upstream: "127.0.0.1:8080" leads back`,

		web + `packet_rate = "5/s"`:                      `f:4: proxy.web.packet_rate: is for datagrams`,
		web + `down.queue = "5 packets"`:                 `f:4: proxy.web.down.queue: counts packets`,
		web + "protocol = \"udp\"\noverflow = \"reset\"": `f:5: proxy.web.overflow: "reset" is for TCP`,
		web + "protocol = \"upd\"\nudp_replies = 1":      `f:4: proxy.web.protocol: "upd" is not`,
		web + `"\u001b[31m" = "\n"`:                      `f:4: proxy.web."\x1b[31m": unknown key`,
	} {
		_, err := Parse("f", []byte(text))
		if errs, _ := errors.AsType[Errors](err); len(errs) != 1 || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("for\n%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestProxiesMayShareAPortNumber(t *testing.T) {
	const text = web + `
[proxy.udp]
protocol = "udp"
listen = 8080
upstream = "app:80"
[proxy.neighbour]
listen = "127.0.0.2:8080"
upstream = "127.0.0.1:8080"`
	if _, err := Parse("f", []byte(text)); err != nil {
		t.Error(err)
	}
}

func TestSizeLimits(t *testing.T) {
	proxies := func(n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, "[proxy.p%d]\nlisten = %d\nupstream = \"app:80\"\n", i, 1000+i)
		}
		return text.String()
	}
	for name, test := range map[string]struct{ text, want string }{
		"at the limit":     {web + strings.Repeat("#", MaxFileSize-len(web)), ""},
		"above it":         {web + strings.Repeat("#", MaxFileSize-len(web)+1), "larger than the limit of 4 MiB"},
		"too many proxies": {proxies(MaxProxies + 1), "more than the limit of 10000 proxies"},
		"endless errors":   {web + strings.Repeat("x = 1\n", 1000), "and 900 more"},
	} {
		file := filepath.Join(t.TempDir(), "weir.toml")
		if err := os.WriteFile(file, []byte(test.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(file); (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %.200v, want %q", name, err, test.want)
		}
	}
}

func TestValidateChecksAConfigWrittenInGo(t *testing.T) {
	bad := Proxy{Name: "a", Listen: "0", Upstream: "app", Up: Shaping{Rate: -1, Burst: shaper.Packets(1)}}
	errs, _ := errors.AsType[Errors]((&Config{Proxies: []Proxy{bad, {Name: "a", Listen: "0", Upstream: "app:1"}}}).Validate())
	var keys []string
	for _, e := range errs {
		keys = append(keys, e.Key)
	}
	if got, want := strings.Join(keys, " "), "proxy.a.upstream proxy.a.up.rate proxy.a.up.burst proxy.a"; got != want {
		t.Errorf("problems with %s, want %s", got, want)
	}
}

func TestExamplesAndDocsLoad(t *testing.T) {
	examples, _ := filepath.Glob("../examples/*.toml")
	for _, name := range examples {
		if _, err := Load(name); err != nil {
			t.Error(err)
		}
	}
	pages, _ := filepath.Glob("../docs/*.md")
	blocks := 0
	for _, name := range append(pages, "../README.md") {
		for _, block := range regexp.MustCompile("(?s)```toml\r?\n(.*?)```").FindAllStringSubmatch(read(t, name), -1) {
			blocks++
			if _, err := Parse(name, []byte(block[1])); err != nil {
				t.Error(err)
			}
		}
	}
	if len(examples) == 0 || blocks == 0 {
		t.Errorf("found %d examples and %d blocks", len(examples), blocks)
	}
}

func TestTheReferenceHasEveryKey(t *testing.T) {
	reference := read(t, "../docs/configuration.md")
	for _, name := range slices.Concat(topKeys.names(), proxyKeys.names(), shapingKeys.names(), ruleKeys.names()) {
		if name, _, _ = strings.Cut(name, "."); !strings.Contains(reference, "| `"+name+"` |") {
			t.Errorf("%s has no row", name)
		}
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey)
	f.Add(web + "[[proxy.web.x]]\nup = { rate = [1, {a = 2}] }\n'")
	f.Fuzz(func(t *testing.T, text string) {
		config, err := Parse("f", []byte(text))
		if err == nil && (config.Validate() != nil || config.Describe() == "") {
			t.Errorf("accepted, but Validate returns %v", config.Validate())
		}
		if err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' && r != '\n' }) {
			t.Errorf("a control character in %q", err)
		}
	})
}
