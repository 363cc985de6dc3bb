package child

import (
	"os"
	"syscall"
)

// forwardedSignals are the signals that weir catches. The Windows console sends them to the
// program itself. Catching them keeps the proxies running until the program exits.
var forwardedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}
