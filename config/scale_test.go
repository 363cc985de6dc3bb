package config

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// allocated returns the bytes that f allocates, as a measure of work that does not depend on the machine.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestParsingAllocatesInProportionToTheFile(t *testing.T) {
	for name, test := range map[string]struct {
		head string
		item func(i int) string
	}{
		"a chain of proxies": {"", func(i int) string {
			return fmt.Sprintf("[proxy.p%d]\nlisten = %d\nupstream = \"127.0.0.1:%d\"\n", i, 2000+i, 1999+i)
		}},
		"guarantees by the hour": {wan + onWan, func(i int) string {
			return fmt.Sprintf("[[proxy.web.rule]]\nhours = \"%d:%02d-24:00\"\nguarantee = \"1kbit\"\n", i/60, i%60)
		}},
	} {
		cost := func(n int) uint64 {
			document := []byte(test.head)
			for i := range n {
				document = append(document, test.item(i)...)
			}
			return allocated(func() {
				if _, err := Parse("f", document); err != nil {
					t.Fatal(err)
				}
			})
		}
		if small, large := cost(100), cost(1000); large > 25*small {
			t.Errorf("%s: ten times the file allocates %d times as much", name, large/small)
		}
	}
}

func TestFindRedefinitionAgreesWithTheDecoder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	key := func() string { return []string{"a", "b", "a.a", "a.b", "b.a", "a.b.a", `"a"`}[random.IntN(7)] }
	forms := []string{"[K]", "[K]", "[[K]]", "[[K]]", "K = 1", "K = {}", "K = { K = 1, K = {} }", "K = [{ K = 1 }, { K = 1, K = 1 }]"}
	for range 10_000 {
		var text string
		for range 1 + random.IntN(5) {
			text += forms[random.IntN(len(forms))] + "\n"
		}
		for strings.Contains(text, "K") {
			text = strings.Replace(text, "K", key(), 1)
		}
		nodes, _ := parseTOML([]byte(text))
		if got, want := findRedefinition(nodes), toml.Unmarshal([]byte(text), &struct{}{}); (got == nil) != (want == nil) {
			t.Fatalf("for\n%sgot %v, want %v", text, got, want)
		}
	}
}

func TestResolveEachAgreesWithApplyingTheRulesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	texts := []string{"rate=1mbit", "rate=2mbit delay=1s", "profile=3g", "profile=dsl up.delay=2s", "down.delay=3s", "connect_delay=0", "connect_delay=1s"}
	for range 300 {
		var p Proxy
		var active []int
		for i := range 8 {
			if err := p.AddRule(texts[random.IntN(len(texts))]); err != nil {
				t.Fatal(err)
			}
			if random.IntN(5) == 0 {
				p.Rules[i].Change(Up, "copy", func(s *Shaping) { s.CloseDelay += s.Delay + time.Second })
			}
			if random.IntN(2) == 0 {
				active = append(active, i)
			}
		}
		for i, got := range ResolveEach(Up, Shaping{}, p.Rules, active) {
			var want Shaping
			for j := range p.Rules {
				if j == i || slices.Contains(active, j) {
					p.Rules[j].Apply(Up, &want)
				}
			}
			if !equalShaping(got, want) {
				t.Fatalf("rule %d gives %+v, want %+v", i, got, want)
			}
		}
	}
}
