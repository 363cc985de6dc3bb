package admin

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/config"
)

const maxBodySize = 64 << 10

// patchTarget changes the overrides of a proxy, link or named rule. It responds with a
// status that lists only the proxy or link concerned.
func (s *Service) patchTarget(w http.ResponseWriter, r *http.Request, target string) {
	var patch config.Patch
	lifetime, err := parseLifetime(r.URL.RawQuery)
	if err == nil {
		patch, err = readPatch(http.MaxBytesReader(w, r.Body, maxBodySize))
	}
	if err == nil {
		err = s.Set(target, patch, lifetime)
	}
	if err != nil {
		writeFailure(w, err)
		return
	}
	cfg := s.Config()
	changed, _ := cfg.Target(target) // If a reload has just removed the target, the status is empty.
	changed.Rule = ""
	writeJSON(w, http.StatusOK, s.status(1, func(t config.Target) bool { return t == changed }))
}

// parseLifetime returns the duration in a query of the form for=5s, or 0 for an empty query.
// Any other query is an error, because ignoring a typo would make the override permanent.
func parseLifetime(rawQuery string) (time.Duration, error) {
	query, err := url.ParseQuery(rawQuery)
	lifetime, _ := config.ParseDuration(query.Get("for"))
	if rawQuery != "" && (err != nil || len(query) != 1 || lifetime == 0) {
		return 0, invalid("for", "must be a time above zero, like 5s, and must be the only query parameter")
	}
	return lifetime, nil
}

// readPatch reads a JSON object of overrides. A null removes the override of its key.
func readPatch(body io.Reader) (config.Patch, error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	patch := make(config.Patch)
	return patch, addToPatch(patch, "", bytes.TrimSpace(text))
}

// addToPatch adds a JSON value to the patch under a dotted key, which is empty for the whole
// body. It flattens {"down": {"rate": …}} to down.rate.
func addToPatch(patch config.Patch, key string, value json.RawMessage) error {
	var object map[string]json.RawMessage
	var text string
	if _, given := patch[key]; given {
		return invalid(key, "is given twice: keep one")
	}
	isObject := json.Unmarshal(value, &object) == nil && object != nil
	switch {
	case isObject && (key == "" || key == string(config.Up) || key == string(config.Down)):
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if name == "" {
				return invalid(key, "has an empty key")
			} else if err := addToPatch(patch, strings.TrimPrefix(key+"."+name, "."), object[name]); err != nil {
				return err
			}
		}
	case key == "":
		return invalid(key, `the body is not a JSON object: send one like {"down": {"rate": "1mbit"}}`)
	case isObject || value[0] == '[':
		return invalid(key, "takes one value, not a list or an object")
	case string(value) == `""`:
		return invalid(key, "is empty: to remove its override, send null")
	case json.Unmarshal(value, &text) == nil: // A null leaves text empty.
		patch[key] = text
	default:
		patch[key] = string(value)
	}
	return nil
}
