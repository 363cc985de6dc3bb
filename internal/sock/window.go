package sock

// A Throttle makes a connection start with small segments and a small receive window, so that the
// sender's kernel does not buffer megabytes ahead of a slow rate. Its value is the segment size to use
// on loopback. Zero keeps the system's defaults. A Throttle has no effect outside Linux.
type Throttle int32

const (
	ethernetSegment = 1460   // The usual MSS on Ethernet.
	maxSegment      = 32_767 // The largest value that TCP_MAXSEG accepts.
)

// ThrottleFor returns the Throttle for a connection that will be read quantum bytes at a time. The
// segment size is close to the quantum, because much smaller segments would only cost CPU.
func ThrottleFor(quantum int) Throttle {
	return Throttle(min(max(1, quantum/ethernetSegment)*ethernetSegment, maxSegment))
}
