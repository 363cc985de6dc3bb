//go:build !linux

package sock

import "github.com/weir/weir/internal/buffer"

func newNative(_ FastPaths, memory buffer.Budget) (Network, error) {
	return &portable{memory: memory}, nil
}

// kernelDrops is not known for a single socket.
func kernelDrops(uintptr) uint32 { return 0 }

// LocalPorts returns how many ports the system picks from for outgoing sockets:
// by default those from 49152 up.
func LocalPorts() int { return 1 << 14 }
