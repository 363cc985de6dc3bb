package sock

import (
	"errors"
	"net"
)

// A dupSocket does nothing on Windows. A reset discards unread data there, so keeping the socket open
// would save nothing.
type dupSocket struct{}

func (*dupSocket) keep(uintptr)                {}
func (*dupSocket) conn() (*net.TCPConn, error) { return nil, errors.ErrUnsupported }
func (*dupSocket) close()                      {}
