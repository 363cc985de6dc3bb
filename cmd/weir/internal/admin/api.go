package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

// NoRoute is the error message for an unknown path.
const NoRoute = "there is no such route"

// apiRoutes returns the routes of the admin server.
func (s *Service) apiRoutes(metrics http.Handler) http.Handler {
	mux := s.monitoringRoutes(metrics)
	mux.Handle("/{$}", onlyMethod("GET", func(w http.ResponseWriter, _ *http.Request) { writeDashboard(w, http.StatusOK) }))
	mux.Handle("/api/v1/status", onlyMethod("GET", s.getStatus))
	mux.Handle("/api/v1/reload", onlyMethod("POST", s.postReload))
	for path, targetPrefix := range map[string]string{"/api/v1/proxies": "proxy.", "/api/v1/links": "link."} {
		mux.HandleFunc(path, notFound) // Otherwise the mux would redirect to the path with a slash.
		mux.Handle(path+"/{name...}", onlyMethod("PATCH", func(w http.ResponseWriter, r *http.Request) {
			s.patchTarget(w, r, targetPrefix+r.PathValue("name"))
		}))
	}
	return mux
}

// monitoringRoutes returns the routes of the metrics server, which the admin server has too.
func (s *Service) monitoringRoutes(metrics http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/metrics", onlyMethod("GET", metrics.ServeHTTP))
	mux.Handle("/healthz", onlyMethod("GET", s.getHealth))
	mux.HandleFunc("/", notFound)
	return mux
}

// onlyMethod returns a handler that accepts one method, and answers any other with 405.
func onlyMethod(method string, handle http.HandlerFunc) http.Handler {
	return web.Methods{method: handle}.Handler(func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, http.StatusMethodNotAllowed, errors.New("the method must be "+method))
	})
}

func notFound(w http.ResponseWriter, _ *http.Request) {
	writeError(w, http.StatusNotFound, errors.New(NoRoute))
}

func (s *Service) getHealth(w http.ResponseWriter, _ *http.Request) {
	if s.Stopping() {
		writeFailure(w, proxy.ErrStopping)
	} else {
		fmt.Fprintln(w, "ok")
	}
}

func (s *Service) getStatus(w http.ResponseWriter, r *http.Request) {
	limit := config.MaxProxies
	if text := r.FormValue("limit"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil || limit < 0 {
			writeFailure(w, invalid("limit", "must be a whole number, 0 or more"))
			return
		}
	}
	match := strings.ToLower(r.FormValue("match"))
	matches := func(t config.Target) bool { return strings.Contains(strings.ToLower(t.String()), match) }
	writeJSON(w, http.StatusOK, s.status(limit, matches))
}

// A ReloadResult is the response to a successful reload.
type ReloadResult struct {
	Status
	// Dropped holds the overrides that the reload removed, by target.
	Dropped map[string][]Override `json:"dropped_overrides"`
}

func (s *Service) postReload(w http.ResponseWriter, _ *http.Request) {
	everything := func(config.Target) bool { return true }
	before := s.status(config.MaxProxies, everything)
	if err := s.Reload(); err != nil {
		writeFailure(w, err)
		return
	}
	result := ReloadResult{s.status(config.MaxProxies, everything), make(map[string][]Override)}
	for _, t := range before.Targets() {
		if len(t.Overrides) > 0 {
			result.Dropped[t.Target] = t.Overrides
		}
	}
	writeJSON(w, http.StatusOK, result)
}
