package sock

import "golang.org/x/sys/unix"

func unsent(fd uintptr) int {
	n, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_NWRITE) // a failure leaves zero
	return n
}

func limitUnsent(fd uintptr) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // only saves memory
}

func finAtRisk(fd uintptr) bool {
	const closeWait = 5 // TCPS_CLOSE_WAIT in netinet/tcp_fsm.h
	info, err := unix.GetsockoptTCPConnectionInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	return err == nil && info.State == closeWait
}
