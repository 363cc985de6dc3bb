// Package memlimit reports how much memory this process may use. On Linux that is the lowest of the
// cgroup's memory limit and the room left under RLIMIT_AS and RLIMIT_DATA. On other systems no limit
// is known.
package memlimit

import "sync"

// Bytes returns the memory limit, or [math.MaxInt64] if there is none. The limit is read only once, at
// the first call.
func Bytes() int64 { return cachedLimit() }

var cachedLimit = sync.OnceValue(lowestLimit)
