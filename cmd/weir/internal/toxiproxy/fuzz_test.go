package toxiproxy

import (
	"fmt"
	"testing"

	"github.com/weir/weir/config"
)

func FuzzToxic(f *testing.F) {
	for name := range toxicTypes {
		f.Add(fmt.Sprintf(`{"type": %q, "toxicity": 0.5, "attributes": {"latency": 9223372036854775807, "jitter": 2, "rate": 3, "delay": 4,
			"timeout": 5, "average_size": 7, "size_variation": 6, "bytes": 8, "loss_rate": 0.1, "correlation": 0.2}}`, name), false)
	}
	f.Fuzz(func(t *testing.T, body string, udp bool) {
		p := apiProxy{Name: "a", Listen: "127.0.0.1:0", Upstream: "127.0.0.1:1"}
		if udp {
			p.Protocol = "udp"
		}
		toxic, err := newToxic([]byte(body), p)
		if err != nil {
			return
		}
		c, _ := p.withToxics([]apiToxic{toxic}).toConfig(nil)
		if err := (&config.Config{Proxies: []config.Proxy{c}}).Validate(); err != nil {
			t.Errorf("the API accepted a toxic that the configuration rejects: %v", err)
		}
	})
}
