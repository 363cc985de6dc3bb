package child

import (
	"os"
	"syscall"
)

// The console gives these to the program too. Catching them keeps its proxy up.
var passedOn = []os.Signal{os.Interrupt, syscall.SIGTERM}
