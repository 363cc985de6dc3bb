package sock

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// None of these calls can block, so they skip the scheduler's hand-over, which
// would wake its monitor thread and cost more than most of them.

func recv(fd int, p []byte, size, flags int) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(size), uintptr(flags), 0, 0)
	return max(0, int(n)), errno
}

func send(fd int, p []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	return max(0, int(n)), errno
}

func splice(from, to, size int) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(size), unix.SPLICE_F_NONBLOCK)
	return max(0, int(n)), errno
}

// A message is struct mmsghdr.
type message struct {
	unix.Msghdr
	size uint32
}

// messages makes the call, recvmmsg or sendmmsg, and returns how many it did.
func messages(call uintptr, fd int, m []message) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&m[0])), uintptr(len(m)), 0, 0, 0)
	return max(0, int(n)), errno
}

func connect(fd int, to *sockaddr, size uint32) unix.Errno {
	_, _, errno := unix.RawSyscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(to)), uintptr(size))
	return errno
}

// pollEvents returns those of the events, and of the errors, that hold for a socket now.
func pollEvents(fd int, events int16) int16 {
	var now unix.Timespec
	poll := unix.PollFd{Fd: int32(fd), Events: events}
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0) // a failure leaves none
	return poll.Revents
}

func accept(fd int) (int, netip.AddrPort, unix.Errno) {
	var from sockaddr
	size := uint32(unsafe.Sizeof(from))
	conn, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(fd), uintptr(unsafe.Pointer(&from)), uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	return int(conn), Unmapped(from.get()), errno
}

func localAddress(fd int) netip.AddrPort {
	var at sockaddr
	size := uint32(unsafe.Sizeof(at))
	_, _, _ = unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&at)), uintptr(unsafe.Pointer(&size))) // cannot fail on a socket
	return at.get()
}

// setOption sets one that every TCP socket has.
func setOption[T int32 | unix.Linger | [4]byte](fd, level, name int, value T) {
	_, _, _ = unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name), uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0)
}

// closeWrite fails only after a reset, which the poller reports.
func closeWrite(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), unix.SHUT_WR, 0) }

func closeFD(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

// epollEvents fetches the events that are ready now.
func epollEvents(fd int, events []unix.EpollEvent) int {
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(fd), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	return max(0, int(n))
}

func setTimer(fd int, nanoseconds int64) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(nanoseconds)}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(fd), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

// A sockaddr holds an address of either IP version.
type sockaddr unix.RawSockaddrInet6

func (a *sockaddr) ipv4() *unix.RawSockaddrInet4 { return (*unix.RawSockaddrInet4)(unsafe.Pointer(a)) }

func (a *sockaddr) get() netip.AddrPort {
	port := binary.BigEndian.Uint16(bytesOf(&a.Port))
	if a.Family == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4(a.ipv4().Addr), port)
	}
	addr := netip.AddrFrom16(a.Addr)
	if a.Scope_id != 0 {
		addr = addr.WithZone(strconv.Itoa(int(a.Scope_id)))
	}
	return netip.AddrPortFrom(addr, port)
}

// set stores to, and returns the size that it takes.
func (a *sockaddr) set(to netip.AddrPort) uint32 {
	*a = sockaddr{}
	binary.BigEndian.PutUint16(bytesOf(&a.Port), to.Port())
	if to.Addr().Is4() {
		a.Family, a.ipv4().Addr = unix.AF_INET, to.Addr().As4()
		return unix.SizeofSockaddrInet4
	}
	a.Family, a.Addr = unix.AF_INET6, to.Addr().As16()
	if zone := to.Addr().Zone(); zone != "" {
		if index, err := strconv.ParseUint(zone, 10, 32); err == nil {
			a.Scope_id = uint32(index)
		} else if link, err := net.InterfaceByName(zone); err == nil {
			a.Scope_id = uint32(link.Index)
		}
	}
	return unix.SizeofSockaddrInet6
}
