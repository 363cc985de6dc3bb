package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// CheckOrigin returns an error for a cross-origin request from a browser, judged by the Origin
// and Sec-Fetch-Site headers. Unlike [http.CrossOriginProtection], it rejects a GET too.
func CheckOrigin(r *http.Request) error {
	asPost := *r
	asPost.Method = http.MethodPost
	if new(http.CrossOriginProtection).Check(&asPost) != nil {
		return errors.New("cross-origin requests from web pages are not allowed")
	}
	return nil
}

// CheckHost defends against DNS rebinding. It returns an error if the server listens on
// loopback, but the Host header names some other host.
func CheckHost(r *http.Request) error {
	if c, ok := r.Context().Value(connKey{}).(*conn); !ok || !c.onLoopback {
		return nil
	}
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	if addr, _ := netip.ParseAddr(host); host == "" || host == "localhost" || addr.IsLoopback() || addr.IsUnspecified() {
		return nil
	}
	return errors.New("the Host header names another host: use localhost or a loopback address")
}

// HasBearerToken reports whether a request carries the given bearer token. It compares hashes
// in constant time, so the timing reveals neither the token nor its length.
func HasBearerToken(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
