package toxiproxy

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/cmd/weir/internal/web"
	"github.com/weir/weir/config"
)

// Handler returns the API, for a server of package web.
func (s *Server) Handler() http.Handler {
	const proxy, toxic = "/proxies/{proxy}", "/proxies/{proxy}/toxics/{toxic}"
	updateProxy, updateToxic := route(s, http.StatusOK, s.updateProxy), route(s, http.StatusOK, s.updateToxic)
	routes := map[string]web.Methods{
		"/proxies":        {"GET": route(s, http.StatusOK, s.listProxies), "POST": route(s, http.StatusCreated, s.createProxy)},
		proxy:             {"GET": route(s, http.StatusOK, s.proxy), "POST": updateProxy, "PATCH": updateProxy, "DELETE": route(s, http.StatusNoContent, s.deleteProxy)},
		proxy + "/toxics": {"GET": route(s, http.StatusOK, s.listToxics), "POST": route(s, http.StatusOK, s.createToxic)},
		toxic:             {"GET": route(s, http.StatusOK, s.showToxic), "POST": updateToxic, "PATCH": updateToxic, "DELETE": route(s, http.StatusNoContent, s.deleteToxic)},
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
	return s.guard(mux)
}

// guard keeps browsers out, for this API can open ports.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Toxiproxy-Request-Id", strings.ToLower(rand.Text()[:20]))
		// Sec-Fetch-Mode says nothing, since Node's fetch sends it too.
		fromPage := slices.ContainsFunc([]string{"Origin", "Sec-Fetch-Site", "Sec-Fetch-Dest"}, func(name string) bool { return r.Header[name] != nil })
		switch foreign := web.CheckHost(r); {
		case strings.HasPrefix(r.UserAgent(), "Mozilla/"):
			http.Error(w, "User agent not allowed", http.StatusForbidden)
		case fromPage:
			writeError(w, &Error{"a web page may not use this API", http.StatusForbidden})
		case foreign != nil:
			writeError(w, &Error{foreign.Error(), http.StatusForbidden})
		case s.options.Token != "" && !web.HasBearerToken(r, string(s.options.Token)):
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, &Error{"missing or invalid auth token", http.StatusUnauthorized})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// A request has had its body read.
type request struct {
	proxy, toxic string
	body         []byte
}

type (
	nothing   struct{}
	populated struct {
		*Error
		Proxies []Proxy `json:"proxies"`
	}
	answer interface {
		Proxy | map[string]Proxy | Toxic | []Toxic | populated | nothing
	}
)

// locked has f answer a request. The lock is held while no socket is waited for.
func locked[T answer](s *Server, w http.ResponseWriter, r *http.Request, f func(request) (T, error)) (none T, _ error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, config.MaxFileSize))
	if err != nil {
		return none, badBody(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return f(request{r.PathValue("proxy"), r.PathValue("toxic"), body})
}

func route[T answer](s *Server, status int, f func(request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := locked(s, w, r, f); err != nil {
			writeError(w, asError(err))
		} else {
			write(w, status, body)
		}
	}
}

func write[T answer](w http.ResponseWriter, status int, body T) {
	if status == http.StatusNoContent {
		w.WriteHeader(status)
		return
	}
	text, _ := json.Marshal(body) // it was all read from JSON
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(text) // the client may be gone
}

// writeError sends JSON as plain text, as Toxiproxy does.
func writeError(w http.ResponseWriter, e *Error) {
	text, _ := json.Marshal(e) // text and a number always encode
	http.Error(w, string(text), e.Status)
}

// decode reads the first value of a body, and ignores what follows.
func decode[T any](body []byte, into *T) error {
	return badBody(json.NewDecoder(bytes.NewReader(body)).Decode(into))
}

func (s *Server) postPopulate(w http.ResponseWriter, r *http.Request) {
	body, err := locked(s, w, r, func(r request) (body populated, err error) {
		var entries []proxyChange
		if err = decode(r.body, &entries); err == nil {
			body.Proxies, err = s.populate(entries)
		}
		return body, err
	})
	body.Error = asError(err)
	if err != nil {
		write(w, body.Status, body)
	} else {
		write(w, http.StatusCreated, body)
	}
}

func (s *Server) reset(request) (nothing, error) {
	var all []Proxy
	for _, p := range s.proxies {
		p.Enabled = true
		all = append(all, p.withToxics([]Toxic{}))
	}
	return nothing{}, s.commit(all)
}

func (s *Server) listProxies(request) (map[string]Proxy, error) { return maps.Clone(s.proxies), nil }

func (s *Server) proxy(r request) (Proxy, error) {
	p, exists := s.proxies[r.proxy]
	if !exists {
		return p, &Error{"proxy not found", http.StatusNotFound}
	}
	return p, nil
}

// store commits a proxy unless err is set, and returns it as it now is.
func (s *Server) store(p Proxy, err error) (Proxy, error) {
	if err == nil {
		err = s.commit([]Proxy{p})
	}
	return s.proxies[p.Name], err
}

func (s *Server) createProxy(r request) (Proxy, error) {
	var change proxyChange
	if err := decode(r.body, &change); err != nil {
		return Proxy{}, err
	}
	p, err := newProxy(change, "")
	if _, exists := s.proxies[p.Name]; exists && err == nil {
		err = &Error{"proxy already exists", http.StatusConflict}
	}
	return s.store(p, err)
}

func (s *Server) updateProxy(r request) (Proxy, error) {
	var change proxyChange
	p, err := s.proxy(r)
	if err == nil {
		err = decode(r.body, &change)
	}
	if err != nil {
		return p, err
	}
	updated, err := p.with(change, "")
	if err == nil {
		_, err = p.differs(updated) // as in Toxiproxy, even a disabled proxy's address must resolve
	}
	return s.store(updated, err)
}

func (s *Server) deleteProxy(r request) (nothing, error) {
	if _, err := s.proxy(r); err != nil {
		return nothing{}, err
	}
	return nothing{}, s.commit(nil, r.proxy)
}

func (s *Server) listToxics(r request) ([]Toxic, error) {
	p, err := s.proxy(r)
	return p.Toxics, err
}

func (s *Server) createToxic(r request) (Toxic, error) {
	p, err := s.proxy(r)
	if err != nil {
		return Toxic{}, err
	}
	t, err := newToxic(r.body, p)
	if err != nil {
		return t, err
	}
	return t, s.commit([]Proxy{p.withToxics(append(slices.Clone(p.Toxics), t))})
}

// toxic returns a proxy, a copy of its toxics, and the index of the request's.
func (s *Server) toxic(r request) (p Proxy, toxics []Toxic, i int, err error) {
	if p, err = s.proxy(r); err == nil && p.toxic(r.toxic) < 0 {
		err = &Error{"toxic not found", http.StatusNotFound}
	}
	return p, slices.Clone(p.Toxics), p.toxic(r.toxic), err
}

func (s *Server) showToxic(r request) (Toxic, error) {
	_, toxics, i, err := s.toxic(r)
	if err != nil {
		return Toxic{}, err
	}
	return toxics[i], nil
}

func (s *Server) updateToxic(r request) (Toxic, error) {
	p, toxics, i, err := s.toxic(r)
	if err == nil {
		toxics[i], err = toxics[i].updated(r.body, p)
	}
	if err != nil {
		return Toxic{}, err
	}
	return toxics[i], s.commit([]Proxy{p.withToxics(toxics)})
}

func (s *Server) deleteToxic(r request) (nothing, error) {
	p, toxics, i, err := s.toxic(r)
	if err != nil {
		return nothing{}, err
	}
	return nothing{}, s.commit([]Proxy{p.withToxics(slices.Delete(toxics, i, i+1))})
}
