package admin

import (
	"strings"
	"testing"
)

func FuzzReadPatch(f *testing.F) {
	f.Add(`{"down": {"rate": "1mbit", "loss": null}, "packet_burst": 5}`)
	f.Fuzz(func(t *testing.T, body string) {
		patch, err := readPatch(strings.NewReader(body))
		for key, value := range patch {
			if err == nil && (key == "" || value == "" && !strings.Contains(body, "null")) {
				t.Errorf("%q is set to %q", key, value)
			}
		}
	})
}
