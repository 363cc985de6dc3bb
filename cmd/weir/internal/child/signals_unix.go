//go:build !windows

package child

import (
	"os"
	"syscall"
)

// forwardedSignals are the signals that weir catches and sends on to the program.
var forwardedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}
