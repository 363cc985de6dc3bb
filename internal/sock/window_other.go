//go:build !linux

package sock

import "time"

// On these systems a receive buffer whose size has been set never grows by itself again,
// which would cost a connection its rate once its limit is raised. So it is left alone.

func throttle(uintptr, Throttle, bool) {}
func limitWindow(uintptr, int)         {}
func roundTrip(uintptr) time.Duration  { return 0 }
