package toxiproxy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func parseText(text string) (*fileParser, []apiProxy) {
	parser := &fileParser{name: "f.json"}
	return parser, parser.parse([]byte(text))
}

func TestEachLayoutOfAFileGivesTheSameProxy(t *testing.T) {
	const (
		keys = `"listen": "127.0.0.1:1", "Upstream": "db:2", "toxics": [{"type": "latency", "attributes": {"latency": 7}},
			{"name": "slow", "type": "bandwidth", "stream": "upstream", "toxicity": 0.5, "attributes": {"rate": 3}}]`
		proxy = `{"name": "db", ` + keys + `}`
		want  = `[{"name":"db","listen":"127.0.0.1:1","upstream":"db:2","enabled":true,"toxics":[` +
			`{"attributes":{"rate":3},"name":"slow","type":"bandwidth","stream":"upstream","toxicity":0.5},` +
			`{"attributes":{"latency":7,"jitter":0},"name":"latency_downstream","type":"latency","stream":"downstream","toxicity":1}]}]`
	)
	for _, text := range []string{
		"\n [" + proxy + "]\n", `{"proxies": [` + proxy + `]}`, `{"db": ` + proxy + `}`, `{"Proxies": {"db": {` + keys + `}}}`, proxy, want,
	} {
		parser, proxies := parseText(text)
		if got, _ := json.Marshal(proxies); string(got) != want || parser.problems != nil || parser.warnings != nil {
			t.Errorf("%s\ngave %s\nproblems: %v\nwarnings: %v", text, got, parser.problems, parser.warnings)
		}
	}
}

func TestIgnoredPartsOfAFileAreReportedWithTheirLines(t *testing.T) {
	parser, proxies := parseText(`{"port": 8474, "proxies": [
		{"name": "a", "upstream": "db:1"},
		{"name": "a", "upstream": "db:2",
		 "upstream": "db:3", "Logger": {},
		 "toxics": [{"type": "noop", "description": "nothing"}]}]}`)
	if len(proxies) != 1 || proxies[0].Upstream != "db:3" || len(proxies[0].Toxics) != 1 || parser.problems != nil {
		t.Errorf("got %+v and %v", proxies, parser.problems)
	}
	var got []string
	for _, w := range parser.warnings {
		got = append(got, fmt.Sprint(w.Line, ":", w.Key))
	}
	if want := "1:port 3:upstream 4:Logger 5:description 2:"; strings.Join(got, " ") != want {
		t.Errorf("want %s, got:\n%v", want, parser.warnings)
	}
}

func TestAProblemInAFileHasItsLine(t *testing.T) {
	withToxics := func(toxics string) string {
		return `[{"name": "a", "upstream": "db:1", "toxics":` + "\n" + toxics + "}]"
	}
	for text, want := range map[string]string{
		"":                     "1: not valid JSON",
		"[]\n[]":               "2: not valid JSON",
		"\n5":                  "2: must be a list",
		"[\nnull]":             "2: must be an object",
		"{\n\"proxys\": []}":   "2: proxys: must be an object",
		"[\n{\"name\":\"a\"}]": "2: missing required field: upstream",

		`[{"name": "a", "upstream": "db:1",` + "\n" + `"listen": "80"}]`: "2: listen: address 80: missing port",

		withToxics(`{"type": "noop"}`):                                        "2: toxics: must be a list",
		withToxics(`[{"type": "lag"}]`):                                       `2: "lag" is not a type of toxic`,
		withToxics(`[{"type": "noop"}, {"type": "noop"}]`):                    `2: toxic "noop_downstream": toxic already exists`,
		withToxics(`[{"type": "noop", "toxicity": "1"}]`):                     "2: toxicity: a JSON string does not belong here: write a number",
		withToxics(`[{"type": "noop", "enabled": false}]`):                    "2: enabled: unknown key",
		withToxics(`[{"type": "latency", "shared": true}]`):                   "2: shared: only a bandwidth toxic",
		withToxics(`[{"type": "latency", "latency": 5}]`):                     "2: latency: unknown key",
		withToxics(`[{"type": "latency", "attributes": [5]}]`):                "2: attributes: a JSON array does not belong here",
		withToxics(`[{"type": "latency", "attributes": {"delay": 5}}]`):       "2: delay: unknown key; the keys here are: latency, jitter",
		withToxics(`[{"type": "latency", "attributes": {"latency": -5}}]`):    `2: toxic "latency_downstream": latency must not be negative`,
		withToxics(`[{"type": "latency", "attributes": {"latency": "5ms"}}]`): "2: latency: a JSON string does not belong here: write a whole number",
	} {
		if parser, _ := parseText(text); len(parser.problems) != 1 || !strings.HasPrefix(parser.problems.Error(), "f.json:"+want) {
			t.Errorf("%s\nwant %s\ngot %v", text, want, parser.problems)
		}
	}
}
