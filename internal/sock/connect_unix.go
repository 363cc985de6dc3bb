//go:build linux || darwin

package sock

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A spareSocket is a second descriptor for a socket. The zero value has none.
type spareSocket struct{ file *os.File }

func (s *spareSocket) keep(fd uintptr) {
	s.close()
	if spare, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
		s.file = os.NewFile(uintptr(spare), "tcp")
	}
}

func (s *spareSocket) conn() (*net.TCPConn, error) {
	if s.file == nil {
		return nil, os.ErrInvalid
	}
	return fileConn(s.file)
}

func (s *spareSocket) close() {
	_ = s.file.Close() // it may be nil
	s.file = nil
}

func fileConn(file *os.File) (*net.TCPConn, error) {
	conn, err := net.FileConn(file)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}
