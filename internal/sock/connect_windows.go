package sock

import (
	"errors"
	"net"
)

// A spareSocket would be of no use on Windows, where a reset discards what is unread.
type spareSocket struct{}

func (*spareSocket) keep(uintptr)                {}
func (*spareSocket) conn() (*net.TCPConn, error) { return nil, errors.ErrUnsupported }
func (*spareSocket) close()                      {}
