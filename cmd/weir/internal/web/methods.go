package web

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Methods holds the handlers of one path, by HTTP method. The GET handler serves HEAD too.
type Methods map[string]http.HandlerFunc

// Handler returns a handler that dispatches by method. For any other method, it sets the Allow
// header and calls notAllowed.
func (m Methods) Handler(notAllowed http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		handle := m[r.Method]
		if r.Method == http.MethodHead {
			handle = m[http.MethodGet]
		}
		if handle != nil {
			handle(w, r)
			return
		}
		w.Header().Set("Allow", strings.Join(slices.Sorted(maps.Keys(m)), ", "))
		notAllowed(w, r)
	}
}
