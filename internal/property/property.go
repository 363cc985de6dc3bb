// Package property runs the tests' property checks from a fixed seed, so that a
// commit that passes once passes always. RAPID_SEED or -rapid.seed picks other cases.
package property

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var fixSeed = sync.OnceValue(func() error {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		return seed.Set("1")
	}
	return nil
})

// Check fails t if it finds a case in which holds fails.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if err := fixSeed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, holds)
}
