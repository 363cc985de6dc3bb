package toxiproxy

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
)

// Handler returns the handler of the API. It must be served by a [web.Server].
func (s *Server) Handler() http.Handler {
	const proxy, toxic = "/proxies/{proxy}", "/proxies/{proxy}/toxics/{toxic}"
	updateProxy, updateToxic := route(s, http.StatusOK, s.updateProxy), route(s, http.StatusOK, s.updateToxic)
	routes := map[string]web.Methods{
		"/proxies":        {"GET": route(s, http.StatusOK, s.listProxies), "POST": route(s, http.StatusCreated, s.createProxy)},
		proxy:             {"GET": route(s, http.StatusOK, s.getProxy), "POST": updateProxy, "PATCH": updateProxy, "DELETE": route(s, http.StatusNoContent, s.deleteProxy)},
		proxy + "/toxics": {"GET": route(s, http.StatusOK, s.listToxics), "POST": route(s, http.StatusOK, s.createToxic)},
		toxic:             {"GET": route(s, http.StatusOK, s.getToxic), "POST": updateToxic, "PATCH": updateToxic, "DELETE": route(s, http.StatusNoContent, s.deleteToxic)},
		"/populate":       {"POST": s.postPopulate},
		"/reset":          {"POST": route(s, http.StatusNoContent, s.reset)},
		"/version": {"GET": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json;charset=utf-8")
			fmt.Fprintf(w, "{\"version\": %q}\n", Version)
		}},
	}
	if s.options.ProxyMetrics || s.options.RuntimeMetrics {
		routes["/metrics"] = web.Methods{"GET": s.metricsHandler().ServeHTTP}
	}
	mux := http.NewServeMux()
	for path, methods := range routes {
		mux.Handle(path, methods.Handler(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusMethodNotAllowed) }))
	}
	return s.checkAccess(mux)
}

// checkAccess requires the token if there is one. It also rejects all requests from browsers,
// because a web page must not be able to open ports through this API.
func (s *Server) checkAccess(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Toxiproxy-Request-Id", strings.ToLower(rand.Text()[:20]))
		// Sec-Fetch-Mode is no sign of a browser, because Node's fetch sends it too.
		fromPage := slices.ContainsFunc([]string{"Origin", "Sec-Fetch-Site", "Sec-Fetch-Dest"}, func(name string) bool { return r.Header[name] != nil })
		switch hostErr := web.CheckHost(r); {
		case strings.HasPrefix(r.UserAgent(), "Mozilla/"):
			http.Error(w, "User agent not allowed", http.StatusForbidden)
		case fromPage:
			writeError(w, &apiError{"a web page may not use this API", http.StatusForbidden})
		case hostErr != nil:
			writeError(w, &apiError{hostErr.Error(), http.StatusForbidden})
		case s.options.Token != "" && !web.HasBearerToken(r, string(s.options.Token)):
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, &apiError{"missing or invalid auth token", http.StatusUnauthorized})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// A request holds a request's whole body, and the objects that its path names.
type request struct {
	body       []byte
	proxy      apiProxy
	toxicIndex int // This is an index of proxy.Toxics.
}

// noContent is the body of a 204 response.
type noContent struct{}

// callLocked reads a request's body, looks up the proxy and the toxic if the path names them, and
// calls handle with s.mu held. Reading before locking keeps a slow client from holding the lock.
func callLocked[T any](s *Server, w http.ResponseWriter, r *http.Request, handle func(request) (T, error)) (none T, _ error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, config.MaxFileSize))
	if err != nil {
		return none, badBody(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p, exists := s.proxies[r.PathValue("proxy")]
	if !exists && r.PathValue("proxy") != "" {
		return none, &apiError{"proxy not found", http.StatusNotFound}
	}
	i := p.toxicIndex(r.PathValue("toxic"))
	if i < 0 && r.PathValue("toxic") != "" {
		return none, &apiError{"toxic not found", http.StatusNotFound}
	}
	return handle(request{body, p, i})
}

// route turns handle into an HTTP handler, which responds with the given status on success.
func route[T any](s *Server, status int, handle func(request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := callLocked(s, w, r, handle); err != nil {
			writeError(w, asAPIError(err))
		} else {
			writeJSON(w, status, body)
		}
	}
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	if status == http.StatusNoContent {
		w.WriteHeader(status)
		return
	}
	text, _ := json.Marshal(body) // Every value was decoded from JSON, so it encodes.
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(text) // An error means that the client has gone.
}

// writeError sends JSON with the content type text/plain, as Toxiproxy does.
func writeError(w http.ResponseWriter, e *apiError) {
	text, _ := json.Marshal(e) // A string and a number always encode.
	http.Error(w, string(text), e.Status)
}

// decode reads the first JSON value of a body. Like Toxiproxy, it ignores what follows.
func decode[T any](body []byte, into *T) error {
	return badBody(json.NewDecoder(bytes.NewReader(body)).Decode(into))
}

// An apiError is an error response in Toxiproxy's format.
type apiError struct {
	Message string `json:"error"`
	Status  int    `json:"status"`
}

func (e *apiError) Error() string { return e.Message }

func missingField(field string) error {
	return &apiError{"missing required field: " + field, http.StatusBadRequest}
}

const badBodyPrefix = "bad request body: "

// badBody turns an error into a 400 response. It returns nil if err is nil.
func badBody(err error) error {
	if err == nil {
		return nil
	}
	return &apiError{badBodyPrefix + err.Error(), http.StatusBadRequest}
}

// asAPIError returns the response for an error, which is 500 unless the error has a status.
func asAPIError(err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	return &apiError{err.Error(), http.StatusInternalServerError}
}
