package toxiproxy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// The handlers that take a request are called by callLocked, with s.mu held.

// reset enables all proxies and removes all toxics.
func (s *Server) reset(request) (noContent, error) {
	var all []apiProxy
	for _, p := range s.proxies {
		p.Enabled = true
		all = append(all, p.withToxics([]apiToxic{}))
	}
	return noContent{}, s.commit(all)
}

func (s *Server) listProxies(request) (map[string]apiProxy, error) { return maps.Clone(s.proxies), nil }

func (*Server) getProxy(r request) (apiProxy, error) { return r.proxy, nil }

// store commits p unless err is set. It returns the stored proxy, which has the address that
// was actually bound.
func (s *Server) store(p apiProxy, err error) (apiProxy, error) {
	if err == nil {
		err = s.commit([]apiProxy{p})
	}
	return s.proxies[p.Name], err
}

func (s *Server) createProxy(r request) (apiProxy, error) {
	var change proxyChange
	if err := decode(r.body, &change); err != nil {
		return apiProxy{}, err
	}
	p, err := newProxy(change, "")
	if _, exists := s.proxies[p.Name]; exists && err == nil {
		err = &apiError{"proxy already exists", http.StatusConflict}
	}
	return s.store(p, err)
}

func (s *Server) updateProxy(r request) (apiProxy, error) {
	var change proxyChange
	if err := decode(r.body, &change); err != nil {
		return apiProxy{}, err
	}
	updated, err := r.proxy.with(change, "")
	if err == nil {
		_, err = r.proxy.differs(updated) // As in Toxiproxy, even a disabled proxy's address must resolve.
	}
	return s.store(updated, err)
}

func (s *Server) deleteProxy(r request) (noContent, error) {
	return noContent{}, s.commit(nil, r.proxy.Name)
}

func (*Server) listToxics(r request) ([]apiToxic, error) { return r.proxy.Toxics, nil }

func (*Server) getToxic(r request) (apiToxic, error) { return r.proxy.Toxics[r.toxicIndex], nil }

func (s *Server) createToxic(r request) (apiToxic, error) {
	t, err := newToxic(r.body, r.proxy)
	if err != nil {
		return t, err
	}
	return t, s.commit([]apiProxy{r.proxy.withToxics(append(slices.Clone(r.proxy.Toxics), t))})
}

func (s *Server) updateToxic(r request) (apiToxic, error) {
	t := r.proxy.Toxics[r.toxicIndex]
	change := toxicChange{Toxicity: t.Toxicity}
	if err := decode(r.body, &change); err != nil {
		return t, err
	}
	t, err := t.with(change, r.proxy)
	if err != nil {
		return t, err
	}
	toxics := slices.Clone(r.proxy.Toxics)
	toxics[r.toxicIndex] = t
	return t, s.commit([]apiProxy{r.proxy.withToxics(toxics)})
}

func (s *Server) deleteToxic(r request) (noContent, error) {
	toxics := slices.Delete(slices.Clone(r.proxy.Toxics), r.toxicIndex, r.toxicIndex+1)
	return noContent{}, s.commit([]apiProxy{r.proxy.withToxics(toxics)})
}

// A populateResponse can hold both an error and the proxies that were created before it.
type populateResponse struct {
	Message string     `json:"error,omitempty"`
	Status  int        `json:"status,omitempty"`
	Proxies []apiProxy `json:"proxies"`
}

func (s *Server) postPopulate(w http.ResponseWriter, r *http.Request) {
	if proxies, err := callLocked(s, w, r, s.populate); err != nil {
		failure := asAPIError(err)
		writeJSON(w, failure.Status, populateResponse{failure.Message, failure.Status, proxies})
	} else {
		writeJSON(w, http.StatusCreated, populateResponse{Proxies: proxies})
	}
}

// populate adds or replaces proxies, and returns them. As in Toxiproxy, if a proxy cannot
// listen, the proxies before it in the list still take effect.
func (s *Server) populate(r request) (done []apiProxy, err error) {
	var entries []proxyChange
	if err := decode(r.body, &entries); err != nil {
		return nil, err
	}
	var all []apiProxy
	for i, entry := range entries {
		p, err := newProxy(entry, fmt.Sprint(" at proxy ", i+1))
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	all, unresolved := s.keepUnchanged(all)
	err = s.commit(lastOfEachName(all))
	if failure, ok := errors.AsType[listenError](err); ok {
		all = all[:slices.IndexFunc(all, func(p apiProxy) bool { return p.Name == failure.name })]
		if s.commit(lastOfEachName(all)) != nil {
			all = nil
		}
	} else if err != nil {
		all = nil
	}
	for _, p := range all {
		done = append(done, s.proxies[p.Name])
	}
	return done, cmp.Or(err, unresolved)
}

// keepUnchanged replaces each requested proxy with the existing proxy of the same name, if the
// two do not differ. That preserves the existing toxics. If a listen address does not resolve,
// keepUnchanged returns the proxies before that entry, and the error.
func (s *Server) keepUnchanged(requested []apiProxy) ([]apiProxy, error) {
	for i, p := range requested {
		if old, exists := s.proxies[p.Name]; exists {
			if differs, err := old.differs(p); err != nil {
				return requested[:i], err
			} else if !differs {
				requested[i] = old
			}
		}
	}
	return requested, nil
}

// lastOfEachName removes each proxy whose name appears again later in the list.
func lastOfEachName(all []apiProxy) (last []apiProxy) {
	seen := make(map[string]bool)
	for _, p := range slices.Backward(all) {
		if !seen[p.Name] {
			seen[p.Name] = true
			last = append(last, p)
		}
	}
	slices.Reverse(last)
	return last
}
