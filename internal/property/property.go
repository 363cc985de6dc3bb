// Package property runs property-based tests with a fixed seed, so that their results are
// reproducible. Set RAPID_SEED or pass -rapid.seed to try other cases.
package property

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// fixSeed sets rapid's seed to 1, unless the user has chosen a seed.
var fixSeed = sync.OnceValue(func() error {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		return seed.Set("1")
	}
	return nil
})

// Check runs the property on generated cases, and fails t if any case fails.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := fixSeed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}
