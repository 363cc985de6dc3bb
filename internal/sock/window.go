package sock

// A Sizing makes a connection start with small segments and a small receive window, so that the
// sender's kernel does not buffer megabytes ahead of a slow rate. The zero value keeps the system's
// defaults. A Sizing has no effect outside Linux.
type Sizing struct {
	// Quantum is about how many bytes will be read at a time. On loopback the segments are about
	// that large, because much smaller ones would only cost CPU.
	Quantum int32
	// Window is the first receive window of a connection that is dialed, within limits.
	// A listening socket ignores it.
	Window int32
}

// Active reports whether t changes anything.
func (t Sizing) Active() bool { return t != Sizing{} }
