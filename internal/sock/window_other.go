//go:build !linux

package sock

import "time"

// Outside Linux, setting SO_RCVBUF turns off autotuning for good, so a connection could not speed up
// when its limit is raised. The receive window is therefore left to the system.

func throttle(uintptr, Throttle, bool)         {}
func limitWindow(uintptr, int)                 {}
func roundTrip(uintptr) time.Duration          { return 0 }
func throttleListener(uintptr, Throttle, bool) {}
