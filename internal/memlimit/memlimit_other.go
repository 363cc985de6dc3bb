//go:build !linux

package memlimit

import "math"

func lowestLimit() int64 { return math.MaxInt64 }
