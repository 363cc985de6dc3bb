package sock

import (
	"time"

	"golang.org/x/sys/unix"
)

// A sender's kernel sizes its send buffer by the segments and the window that it is offered,
// up to 4 MB, and wakes the sender only when a third of that has drained. Behind a slow limit
// that takes minutes, and servers give up. So a throttled socket offers less.
const (
	// initialWindow admits a sender's first flight (RFC 6928), so it costs no round trip.
	initialWindow = 10 * ethernetSegment
	// loopbackSegments is enough of a window where round trips cost nothing.
	loopbackSegments = 3
	// maxLimitedWindow is just under the usual net.core.rmem_max, which caps what a program
	// may ask for. Beyond it only the kernel's autotuning can grow the buffer.
	maxLimitedWindow = 200_000
	// defaultWindow is half of the usual receive buffer in net.ipv4.tcp_rmem.
	defaultWindow = 64 << 10
)

// throttle sets how the connections of a socket begin, before their handshake.
func throttle(fd uintptr, t Throttle, loopback bool) {
	segment, window := 0, defaultWindow
	if t > 0 && loopback {
		segment, window = int(t), loopbackSegments*int(t)
	} else if t > 0 {
		segment, window = ethernetSegment, initialWindow
	}
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, int32(segment))
	// A buffer that is locked during the handshake would rule out window scaling for good.
	if unlockBuffers(fd) {
		setOption(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, int32(window))
		unlockBuffers(fd)
	}
}

// unlockBuffers leaves a socket's buffers to autotuning. It reports false before Linux 5.14,
// where a buffer whose size was set keeps that size.
func unlockBuffers(fd uintptr) bool {
	return unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BUF_LOCK, 0) == nil
}

// limitWindow implements [Stream.LimitWindow].
func limitWindow(fd uintptr, window int) {
	// The kernel doubles the size that it is given, to allow for its own overhead.
	size, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF)
	if err != nil || !unlockBuffers(fd) || size/2 > maxLimitedWindow {
		return
	}
	// A smaller buffer would drop what the sender has already been invited to send.
	granted := max(size/2, min(window, maxLimitedWindow))
	setOption(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, int32(granted))
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, int32(2*granted))
	if window > maxLimitedWindow {
		unlockBuffers(fd)
	}
}

func roundTrip(fd uintptr) time.Duration {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	return time.Duration(min(info.Min_rtt, info.Rtt)) * time.Microsecond
}
