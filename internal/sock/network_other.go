//go:build !linux

package sock

import (
	"time"

	"github.com/weir/weir/internal/buffer"
)

// newNativeNetwork returns the portable network, because only Linux has a native one.
func newNativeNetwork(_ FastPaths, memory buffer.Budget) (Network, error) {
	return &portableNetwork{memory: memory}, nil
}

// kernelDrops returns zero, because these systems have no drop count for a single socket.
func kernelDrops(uintptr) uint32 { return 0 }

// LocalPorts returns the size of the ephemeral port range, which by default is 49152 to 65535.
func LocalPorts() int { return 1 << 14 }

// Outside Linux, setting SO_RCVBUF turns off autotuning for good, so a connection could not speed up
// when its limit is raised. The receive window is therefore left to the system.

func sizeSocket(uintptr, Sizing, bool)   {}
func limitWindow(uintptr, int)           {}
func roundTrip(uintptr) time.Duration    { return 0 }
func sizeListener(uintptr, Sizing, bool) {}
