package sock

import (
	"encoding/binary"
	"net/netip"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls in this file cannot block, so they use RawSyscall. An ordinary Syscall informs Go's
// scheduler and wakes its monitor thread, which costs more than most of these calls do.

// count converts the result of a system call that returns a count. The count is zero after an error.
func count(n, _ uintptr, errno unix.Errno) (int, unix.Errno) { return max(0, int(n)), errno }

func recv(fd int, p []byte, size, flags int) (int, unix.Errno) {
	return count(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(size), uintptr(flags), 0, 0))
}

func send(fd int, p []byte) (int, unix.Errno) {
	return count(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0))
}

func splice(from, to, size int) (int, unix.Errno) {
	return count(unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(size), unix.SPLICE_F_NONBLOCK))
}

// An mmsghdr is the kernel's struct mmsghdr. The size field is msg_len.
type mmsghdr struct {
	unix.Msghdr
	size uint32
}

// mmsg calls recvmmsg or sendmmsg, and returns the number of messages transferred.
func mmsg(call uintptr, fd int, m []mmsghdr) (int, unix.Errno) {
	return count(unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&m[0])), uintptr(len(m)), 0, 0, 0))
}

// newSocket opens a non-blocking socket in the address family of peer.
func newSocket(peer netip.AddrPort, socketType int) (int, error) {
	family := unix.AF_INET6
	if peer.Addr().Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, socketType|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return fd, os.NewSyscallError("socket", err)
}

func connect(fd int, to netip.AddrPort) unix.Errno {
	var address sockaddr
	size := address.set(to)
	_, _, errno := unix.RawSyscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&address)), uintptr(size))
	return errno
}

// pollEvents calls ppoll without waiting. It returns the requested events that are true now, and any
// POLLERR or POLLHUP.
func pollEvents(fd int, events int16) int16 {
	var now unix.Timespec
	poll := unix.PollFd{Fd: int32(fd), Events: events}
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0) // On failure, Revents stays zero.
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
	_, _, _ = unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&at)), uintptr(unsafe.Pointer(&size))) // getsockname cannot fail on a socket.
	return at.get()
}

// setOption calls setsockopt and ignores errors. It is meant for options that every TCP socket
// supports.
func setOption[T int32 | unix.Linger | [4]byte](fd, level, name int, value T) {
	_, _, _ = unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name), uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0)
}

// closeWrite calls shutdown. The call fails only after a reset, which the poller reports.
func closeWrite(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), unix.SHUT_WR, 0) }

func closeFD(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

// epollEvents fetches the ready events without waiting, and returns their number.
func epollEvents(fd int, events []unix.EpollEvent) int {
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(fd), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	return max(0, int(n))
}

// setTimer sets a timerfd to fire once, after the given time.
func setTimer(fd int, nanoseconds int64) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(nanoseconds)}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(fd), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

// A sockaddr holds a struct sockaddr_in or a struct sockaddr_in6.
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

// set stores the address, and returns the size of the resulting struct.
func (a *sockaddr) set(to netip.AddrPort) uint32 {
	*a = sockaddr{}
	binary.BigEndian.PutUint16(bytesOf(&a.Port), to.Port())
	if to.Addr().Is4() {
		a.Family, a.ipv4().Addr = unix.AF_INET, to.Addr().As4()
		return unix.SizeofSockaddrInet4
	}
	a.Family, a.Addr = unix.AF_INET6, to.Addr().As16()
	a.Scope_id = interfaceOf(to.Addr())
	return unix.SizeofSockaddrInet6
}
