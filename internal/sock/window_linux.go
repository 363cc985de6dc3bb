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
	ethernetSegment = 1460   // The usual MSS on Ethernet.
	maxSegment      = 32_767 // The largest value that TCP_MAXSEG accepts.
	// defaultWindow is half of the usual receive buffer in net.ipv4.tcp_rmem.
	defaultWindow = 64 << 10
	// initialWindow matches a sender's initial congestion window (RFC 6928), so it adds no round trip.
	initialWindow = 10 * ethernetSegment
	// minWindowSegments keeps the window above the size at which a sender would wait for more (RFC 9293, 3.8.6.2.1).
	minWindowSegments = 3
	// maxLimitedWindow is just under the usual net.core.rmem_max, which caps SO_RCVBUF. Only the
	// kernel's autotuning can grow a receive buffer beyond that cap.
	maxLimitedWindow = 200_000
)

// segment returns the value for TCP_MAXSEG, where zero is the default.
func (t Sizing) segment(loopback bool) int32 {
	switch {
	case !t.Active():
		return 0
	case loopback:
		return min(max(1, t.Quantum/ethernetSegment)*ethernetSegment, maxSegment)
	default:
		return ethernetSegment
	}
}

// sizeListener sets the segment size of the connections that a socket accepts from now on.
func sizeListener(fd uintptr, t Sizing, loopback bool) {
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, t.segment(loopback))
}

// sizeSocket sets the segment size and the receive buffer of a socket that is about to connect.
func sizeSocket(fd uintptr, t Sizing, loopback bool) {
	if !t.Active() {
		return
	}
	segment := t.segment(loopback)
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, segment)
	window := max(t.Window, minWindowSegments*segment)
	if !loopback {
		window = max(window, initialWindow)
	}
	// Setting SO_RCVBUF locks the buffer's size, and a lock during the handshake would rule out window
	// scaling for the whole connection. So the size is set only if the kernel can unlock it again.
	if window < defaultWindow && unlockBuffers(fd) {
		setOption(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, window)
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
	// The clamp bounds the bytes in flight, and with them the sender's congestion window and send buffer.
	segment, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG)
	setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, int32(max(2*min(window, granted), minWindowSegments*segment)))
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
