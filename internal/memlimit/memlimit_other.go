//go:build !linux

package memlimit

import "math"

func lowest() int64 { return math.MaxInt64 }
