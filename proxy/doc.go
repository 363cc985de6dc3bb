// Package proxy runs shaped TCP and UDP proxies inside a Go program.
//
//	server, err := proxy.Start(config.Config{Proxies: []config.Proxy{{
//		Name:     "db",
//		Listen:   "127.0.0.1:0",
//		Upstream: "127.0.0.1:5432",
//		Down:     config.Shaping{Rate: 1 * shaper.Mbit, Delay: 50 * time.Millisecond},
//	}}}, proxy.Options{})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer server.Close()
//	conn, err := net.Dial("tcp", server.Addr("db"))
//
// [Server.Set] and [Server.Apply] change the settings while traffic flows, and
// [Server.Snapshot] returns the counters.
//
// # Source files
//
// This package moves no data itself. It translates a configuration into settings for
// package listener, which relays the traffic, and for package shaper, which limits it.
//
//   - server.go starts and stops a [Server].
//   - apply.go changes the configuration, and override.go changes single keys.
//   - proxy.go and link.go hold the state of one running proxy, and of one running link.
//   - schedule.go decides which rules are active at a given time.
//   - policy.go decides which of the active rules match a connection, and what they result in.
//   - admit.go limits the rate of new connections.
//   - cluster.go shares limits with other instances of weir.
//   - snapshot.go and log.go report the settings and the counters.
package proxy
