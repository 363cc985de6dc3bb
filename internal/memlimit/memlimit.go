// Package memlimit tells how much memory this process may use.
package memlimit

import "sync"

// Bytes returns the lowest limit that applied at its first call, or [math.MaxInt64] if there is none.
func Bytes() int64 { return once() }

var once = sync.OnceValue(lowest)
