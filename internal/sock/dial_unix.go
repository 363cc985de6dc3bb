//go:build linux || darwin

package sock

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A dupSocket holds a duplicate descriptor, which keeps a socket open after package net has closed the
// original. The zero value holds no descriptor.
type dupSocket struct{ file *os.File }

// keep duplicates fd, replacing any earlier duplicate.
func (s *dupSocket) keep(fd uintptr) {
	s.close()
	if dup, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
		s.file = os.NewFile(uintptr(dup), "tcp")
	}
}

func (s *dupSocket) conn() (*net.TCPConn, error) {
	if s.file == nil {
		return nil, os.ErrInvalid
	}
	return fileConn(s.file)
}

func (s *dupSocket) close() {
	_ = s.file.Close() // Closing a nil file is harmless.
	s.file = nil
}

func fileConn(file *os.File) (*net.TCPConn, error) {
	conn, err := net.FileConn(file)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}
