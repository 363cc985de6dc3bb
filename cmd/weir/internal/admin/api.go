package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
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

// An ErrorResponse is the body of every error that the API returns.
type ErrorResponse struct {
	Message string `json:"error"`
	// Key repeats the key of the first problem.
	Key      string        `json:"key,omitempty"`
	Problems config.Errors `json:"problems,omitempty"`
}

// invalid returns the error for a bad value in a request.
func invalid(key, problem string) error { return config.Errors{{Key: key, Problem: problem}} }

// writeFailure writes an error with the HTTP status that fits its type.
func writeFailure(w http.ResponseWriter, err error) {
	status := http.StatusConflict // Any other error is like a port in use, or a missing file.
	switch {
	case errors.As(err, new(config.Errors)):
		status = http.StatusBadRequest
	case errors.Is(err, config.ErrNoTarget):
		status = http.StatusNotFound
	case errors.As(err, new(*http.MaxBytesError)):
		status, err = http.StatusRequestEntityTooLarge, errors.New("the body is larger than the limit of "+config.FormatSize(maxBodySize))
	case errors.Is(err, os.ErrDeadlineExceeded):
		status, err = http.StatusRequestTimeout, errors.New("the body took too long to arrive")
	case errors.Is(err, proxy.ErrStopping):
		status = http.StatusServiceUnavailable
	}
	writeError(w, status, err)
}

func writeError(w http.ResponseWriter, status int, err error) {
	const maxProblems = 100
	body := ErrorResponse{Message: err.Error()}
	if problems, _ := errors.AsType[config.Errors](err); len(problems) > 0 {
		body.Key, body.Problems = problems[0].Key, problems[:min(len(problems), maxProblems)]
	}
	writeJSON(w, status, body)
}

func writeJSON[T Status | ReloadResult | ErrorResponse](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // An error means that the client has gone.
}
