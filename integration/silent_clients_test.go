package integration

import (
	"fmt"
	"testing"

	"github.com/weir/weir/internal/probe"
)

func TestSilentConnectionsLockNobodyOutAndLeaveTheProxiesTheirDescriptors(t *testing.T) {
	needsLinux(t)
	t.Parallel()
	for server, start := range map[string]func(*testing.T) (w weir, api string){
		"admin.listen": func(t *testing.T) (weir, string) {
			m := fast.startWithAdmin(t, "", proxyTable("web", serve(t, probe.Echo))+adminTable)
			return m.weir, m.admin
		},
		"admin.metrics_listen": func(t *testing.T) (weir, string) {
			m := fast.startWithAdmin(t, "", proxyTable("web", serve(t, probe.Echo))+adminTable+fmt.Sprintf("metrics_listen = %q\n", reserveAddress(t)))
			return m.weir, m.admin
		},
		"toxiproxy": func(t *testing.T) (weir, string) {
			s := fast.startCompat(t, "-proxy-metrics", "--admin", "0")
			return s.create(t, "web", serve(t, probe.Echo)).weir, s.adminAddress(t, "admin.listen")
		},
	} {
		t.Run(server, func(t *testing.T) {
			w, api := start(t)
			flooded, before := w.adminAddress(t, server), w.Descriptors()
			for range 200 {
				weir{address: flooded}.dial(t)
			}
			adminWeir{admin: api}.command(t, "status", 0, "web")
			adminWeir{admin: flooded}.mustCall(t, "GET", "/metrics", "")
			if taken := w.Descriptors() - before; taken > 40 {
				t.Errorf("they hold %d descriptors", taken)
			}
			echoes(t, w.dial(t), "still there")
		})
	}
}
