package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
	"github.com/weir/weir/proxy"
)

const maxBody = 64 << 10

// NoRoute is the error for a path that a server does not have.
const NoRoute = "there is no such route"

// only serves a path that has one method.
func only(method string, handle http.HandlerFunc) http.Handler {
	return web.Methods{method: handle}.Or(func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, http.StatusMethodNotAllowed, errors.New("the method must be "+method))
	})
}

func (s *Service) routes(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/{$}", only("GET", func(w http.ResponseWriter, _ *http.Request) { writeDashboard(w, http.StatusOK) }))
	mux.Handle("/api/v1/status", only("GET", s.getStatus))
	mux.Handle("/api/v1/reload", only("POST", s.postReload))
	for kind, path := range map[string]string{"proxy.": "proxies", "link.": "links"} {
		mux.HandleFunc("/api/v1/"+path, noRoute)
		mux.Handle("/api/v1/"+path+"/{name...}", only("PATCH", func(w http.ResponseWriter, r *http.Request) { s.patch(w, r, kind+r.PathValue("name")) }))
	}
	return s.monitoring(mux, metrics)
}

// monitoring adds the routes that both servers have.
func (s *Service) monitoring(mux *http.ServeMux, metrics http.Handler) http.Handler {
	mux.Handle("/metrics", only("GET", metrics.ServeHTTP))
	mux.Handle("/healthz", only("GET", func(w http.ResponseWriter, _ *http.Request) {
		if s.Stopping() {
			writeError(w, http.StatusServiceUnavailable, proxy.ErrStopping)
		} else {
			fmt.Fprintln(w, "ok")
		}
	}))
	mux.HandleFunc("/", noRoute)
	return mux
}

func noRoute(w http.ResponseWriter, _ *http.Request) {
	writeError(w, http.StatusNotFound, errors.New(NoRoute))
}

func (s *Service) getStatus(w http.ResponseWriter, r *http.Request) {
	match, limit := strings.ToLower(r.FormValue("match")), config.MaxProxies
	if text := r.FormValue("limit"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil || limit < 0 {
			writeFailure(w, config.Errors{{Key: "limit", Problem: "is not a whole number from 0 up"}})
			return
		}
	}
	writeJSON(w, http.StatusOK, s.status(limit, func(t config.Target) bool { return strings.Contains(strings.ToLower(t.String()), match) }))
}

// Reloaded is the answer to a reload.
type Reloaded struct {
	Status
	// Dropped are the overrides that it ended, by target.
	Dropped map[string][]Override `json:"dropped_overrides"`
}

func (s *Service) postReload(w http.ResponseWriter, _ *http.Request) {
	everything := func(config.Target) bool { return true }
	before := s.status(config.MaxProxies, everything)
	if err := s.Reload(); err != nil {
		writeFailure(w, err)
		return
	}
	answer := Reloaded{s.status(config.MaxProxies, everything), make(map[string][]Override)}
	for t := range before.Targets() {
		if len(t.Overrides) > 0 {
			answer.Dropped[t.Target] = t.Overrides
		}
	}
	writeJSON(w, http.StatusOK, answer)
}

// patch answers with a status of the one proxy or link.
func (s *Service) patch(w http.ResponseWriter, r *http.Request, target string) {
	var patch config.Patch
	lasts, err := readFor(r.URL.RawQuery)
	if err == nil {
		patch, err = readPatch(http.MaxBytesReader(w, r.Body, maxBody))
	}
	if err == nil {
		err = s.Set(target, patch, lasts)
	}
	if err != nil {
		writeFailure(w, err)
		return
	}
	cfg := s.Config()
	changed, _ := cfg.Target(target) // if a reload has just removed it, the status is empty
	changed.Rule = ""
	writeJSON(w, http.StatusOK, s.status(1, func(t config.Target) bool { return t == changed }))
}

// readFor is strict, since a query that was ignored would make an override last for good.
func readFor(rawQuery string) (time.Duration, error) {
	query, err := url.ParseQuery(rawQuery)
	lasts, _ := config.ParseDuration(query.Get("for"))
	if rawQuery != "" && (err != nil || len(query) != 1 || lasts == 0) {
		return 0, config.Errors{{Key: "for", Problem: "must be a time above zero, like 5s, and the only key of the query"}}
	}
	return lasts, nil
}

func readPatch(body io.Reader) (config.Patch, error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	patch := make(config.Patch)
	return patch, addToPatch(patch, "", bytes.TrimSpace(text))
}

// addToPatch flattens a JSON value under a dotted key.
func addToPatch(patch config.Patch, key string, value json.RawMessage) error {
	refuse := func(problem string) error { return config.Errors{{Key: key, Problem: problem}} }
	var object map[string]json.RawMessage
	var text string
	if _, given := patch[key]; given {
		return refuse("is given twice: keep one")
	}
	switch isObject := json.Unmarshal(value, &object) == nil && object != nil; {
	case isObject && (key == "" || key == string(config.Up) || key == string(config.Down)):
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if name == "" {
				return refuse("has an empty key")
			} else if err := addToPatch(patch, strings.TrimPrefix(key+"."+name, "."), object[name]); err != nil {
				return err
			}
		}
	case key == "":
		return refuse(`the body is not a JSON object: send one like {"down": {"rate": "1mbit"}}`)
	case isObject || value[0] == '[':
		return refuse("takes one value, not a list or an object")
	case string(value) == `""`:
		return refuse("is empty: to remove its override, send null")
	case json.Unmarshal(value, &text) == nil: // null leaves it empty
		patch[key] = text
	default:
		patch[key] = string(value)
	}
	return nil
}

// A Failure is the body of an error.
type Failure struct {
	Message string `json:"error"`
	// Key is that of the first problem.
	Key      string    `json:"key,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// A Problem is a [config.Error].
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Key     string `json:"key,omitempty"`
	Problem string `json:"problem"`
}

func writeFailure(w http.ResponseWriter, err error) {
	status := http.StatusConflict // with the system: a port is taken, or a file is gone
	switch {
	case errors.As(err, new(config.Errors)):
		status = http.StatusBadRequest
	case errors.Is(err, config.ErrNoTarget):
		status = http.StatusNotFound
	case errors.As(err, new(*http.MaxBytesError)):
		status, err = http.StatusRequestEntityTooLarge, errors.New("the body is larger than the limit of "+config.FormatSize(maxBody))
	case errors.Is(err, os.ErrDeadlineExceeded):
		status, err = http.StatusRequestTimeout, errors.New("the body took too long")
	case errors.Is(err, proxy.ErrStopping):
		status = http.StatusServiceUnavailable
	}
	writeError(w, status, err)
}

func writeError(w http.ResponseWriter, status int, err error) {
	const mostProblems = 100
	failure := Failure{Message: err.Error()}
	problems, _ := errors.AsType[config.Errors](err)
	for _, p := range problems[:min(len(problems), mostProblems)] {
		failure.Key, failure.Problems = problems[0].Key, append(failure.Problems, Problem(*p))
	}
	writeJSON(w, status, failure)
}

func writeJSON[T Status | Reloaded | Failure](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may be gone
}
