// Package web keeps web pages away from an HTTP server that is not meant for them.
package web

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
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

// CheckHost refuses a request that came to a loopback address under a foreign name,
// as one does whose DNS name was rebound.
func CheckHost(r *http.Request) error {
	if local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); !isTCP || !local.IP.IsLoopback() {
		return nil
	}
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	if addr, _ := netip.ParseAddr(host); host == "" || host == "localhost" || addr.IsLoopback() || addr.IsUnspecified() {
		return nil
	}
	return errors.New("the Host header is foreign: use localhost or a loopback address")
}
