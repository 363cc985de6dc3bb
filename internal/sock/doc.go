// Package sock provides non-blocking TCP and UDP sockets that notify their owner when a call may
// succeed. It contains all the socket code that differs between operating systems.
//
// A [Network] creates the sockets, and has two implementations:
//
//   - The native network, on Linux, registers plain file descriptors with a few epoll instances,
//     which Go's own poller watches in turn. An idle socket needs no goroutine, and a throttled
//     socket can turn its read events off, which Go's poller does not allow.
//   - The portable network offers the same calls on top of package net and goroutines. It is used on
//     macOS and Windows, for TLS connections, and on Linux when all [FastPaths] are disabled.
//
// A TCP connection starts as a [Conn], which comes from a [Listener] or a [Handshake].
// [Network.Stream] turns the Conn into a [Stream], which carries the data. A UDP socket is a
// [PacketConn], and an [Alarm] is a timer.
//
// # Files
//
// Each of network.go, listener.go, dial.go, conn.go, stream.go, udp.go and alarm.go declares one
// interface. The native implementation is in the matching _linux.go file. The portable one follows
// the interface, or is in the matching _portable.go file. The other files support them:
//
//	poller_linux.go     the epoll loop
//	sharedfd_linux.go   a descriptor that any goroutine may use or close
//	pipe_linux.go       the pool of pipes for splice
//	recvmmsg_linux.go   reading many datagrams in one call, with UDP_GRO
//	sendmmsg_linux.go   writing many datagrams in one call, with UDP_SEGMENT (GSO)
//	coalesce_linux.go   reading a busy UDP socket on a timer
//	syscall_linux.go    system calls that bypass Go's scheduler
//	network_other.go    what macOS and Windows have in place of the Linux-only calls
//	window*.go          the segment size and receive window of a throttled connection
//	cmsg*.go            the control messages (ancillary data) of datagrams
//	sockopt_*.go        socket options, ioctls and limits of each system
//	errors*.go          the error numbers of each system
//	tls.go              TLS to an upstream
package sock
