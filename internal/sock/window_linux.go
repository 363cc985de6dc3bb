package sock

import (
	"time"

	"golang.org/x/sys/unix"
)

// A sender's kernel sizes its send buffer, up to 4 MB, from the segment size and the receive window
// that it is offered. It wakes a blocked sender only when a third of that buffer has been sent. At a
// low rate this takes minutes, and servers time out. A throttled socket therefore advertises smaller
// segments and a smaller window.
const (
	// initialWindow matches a sender's initial congestion window (RFC 6928), so it adds no round trip.
	initialWindow = 10 * ethernetSegment
	// loopbackSegments is the initial window on loopback, in segments. It can be small because round
	// trips there take almost no time.
	loopbackSegments = 3
	// maxLimitedWindow is just under the usual net.core.rmem_max, which caps SO_RCVBUF. Only the
	// kernel's autotuning can grow a receive buffer beyond that cap.
	maxLimitedWindow = 200_000
	// defaultWindow is half of the usual receive buffer in net.ipv4.tcp_rmem.
	defaultWindow = 64 << 10
)

// throttle sets TCP_MAXSEG and SO_RCVBUF on a listening socket, or on a socket that is about to
// connect. A zero t restores the defaults.
func throttle(fd uintptr, t Throttle, loopback bool) {
	segment, window := 0, defaultWindow
	if t > 0 && loopback {
		segment, window = int(t), loopbackSegments*int(t)
	} else if t > 0 {
		segment, window = ethernetSegment, initialWindow
	}
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, int32(segment))
	// Setting SO_RCVBUF locks the buffer's size, and a lock during the handshake would rule out window
	// scaling for the whole connection. So the size is set only if the kernel can unlock it again.
	if unlockBuffers(fd) {
		setOption(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, int32(window))
		unlockBuffers(fd)
	}
}

// unlockBuffers clears SO_BUF_LOCK, which returns the socket's buffers to autotuning. It reports false
// before Linux 5.14, where a buffer whose size has been set keeps that size.
func unlockBuffers(fd uintptr) bool {
	return unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BUF_LOCK, 0) == nil
}

// limitWindow implements [Stream.LimitWindow].
func limitWindow(fd uintptr, window int) {
	// SO_RCVBUF reads back as twice the size that was set, because the kernel adds room for its
	// overhead.
	size, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF)
	if err != nil || !unlockBuffers(fd) || size/2 > maxLimitedWindow {
		return
	}
	// Never shrink the buffer, because the kernel would drop data that the advertised window already
	// allows.
	granted := max(size/2, min(window, maxLimitedWindow))
	setOption(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, int32(granted))
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, int32(2*granted))
	if window > maxLimitedWindow {
		unlockBuffers(fd)
	}
}

// roundTrip implements [Stream.RoundTrip] with TCP_INFO.
func roundTrip(fd uintptr) time.Duration {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	return time.Duration(min(info.Min_rtt, info.Rtt)) * time.Microsecond
}
