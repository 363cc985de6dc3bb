package sock

import "golang.org/x/sys/unix"

// unacked returns the number of bytes in the send buffer, whether they have been sent or not.
func unacked(fd uintptr) int {
	n, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_NWRITE) // On failure, n is zero.
	return n
}

// limitUnsent sets TCP_NOTSENT_LOWAT to maxUnsent.
func limitUnsent(fd uintptr) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // The option only saves memory.
}

// finAtRisk reports whether the peer's FIN has arrived. After a later reset, macOS would return an
// error in place of the end of the stream.
func finAtRisk(fd uintptr) bool {
	const closeWait = 5 // TCPS_CLOSE_WAIT in netinet/tcp_fsm.h
	info, err := unix.GetsockoptTCPConnectionInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	return err == nil && info.State == closeWait
}
