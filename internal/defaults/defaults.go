// Package defaults holds the values that both the configuration and the listeners must know.
package defaults

import "time"

const (
	// ConnectTimeout is how long a lookup and a TCP handshake with an upstream may take.
	ConnectTimeout = 10 * time.Second
	// UDPIdleTimeout is how long a UDP flow lasts without traffic.
	UDPIdleTimeout = 2 * time.Minute
	// Never is an idle timeout that does not expire.
	Never = 100 * 365 * 24 * time.Hour
	// Forward is the upstream of a proxy whose clients name their destination, by HTTP or SOCKS5.
	Forward = "forward"
)
