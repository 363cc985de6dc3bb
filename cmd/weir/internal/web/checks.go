package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// CheckOrigin refuses a request that a page of another origin made, by its Origin
// and fetch-metadata headers. Unlike package http, it refuses a GET too.
func CheckOrigin(r *http.Request) error {
	unsafe := *r
	unsafe.Method = http.MethodPost
	if new(http.CrossOriginProtection).Check(&unsafe) != nil {
		return errors.New("a page of another origin may not use this server")
	}
	return nil
}

// CheckHost refuses a request that came to a server on loopback under a foreign name,
// as one does whose DNS name was rebound.
func CheckHost(r *http.Request) error {
	if onLoopback, _ := r.Context().Value(loopbackKey{}).(bool); !onLoopback {
		return nil
	}
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	if addr, _ := netip.ParseAddr(host); host == "" || host == "localhost" || addr.IsLoopback() || addr.IsUnspecified() {
		return nil
	}
	return errors.New("the Host header is foreign: use localhost or a loopback address")
}

// Bears reports whether a request has a Bearer token, in time that tells nothing of it.
func Bears(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// Methods serve one path, by the name of the method. GET serves HEAD too.
type Methods map[string]http.HandlerFunc

// Or returns a handler that leaves any other method to refuse, with Allow set.
func (m Methods) Or(refuse http.HandlerFunc) http.HandlerFunc {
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
		refuse(w, r)
	}
}
