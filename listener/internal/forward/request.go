package forward

import (
	"bytes"
	"cmp"
	"net"
	"net/http"
	"net/url"
	"strings"
)

var errLongHead = badRequest("the head of a request is larger than 64 KiB, or than the memory that is left")

// An origin is the server that a request is for.
type origin struct {
	address string // host:port
	secure  bool   // it is spoken to over TLS
}

// A request holds what the router needs to know about one HTTP request.
type request struct {
	origin
	headOnly bool // its response has no body
	upgrade  bool // its response may switch to another protocol
}

// rewriteHead converts a request's head from absolute form to origin form (RFC 9112, section 3.2). It
// also adds a missing Host, and removes Proxy-Connection and Proxy-Authorization. Every other byte stays.
func rewriteHead(text []byte, framing head) (r request, rewritten []byte, err error) {
	line, fieldLines, _ := bytes.Cut(bytes.TrimLeft(text, "\r\n"), []byte("\n"))
	method, rest, _ := strings.Cut(string(line), " ")
	target, version, _ := strings.Cut(rest, " ")
	if (framing.encoded || framing.hasLength) && !framing.framed() {
		return r, nil, badRequest("the request's Content-Length or Transfer-Encoding does not say where it ends")
	}
	r = request{headOnly: method == http.MethodHead, upgrade: framing.upgrade}
	var host, path string
	if r.origin, host, path, err = splitTarget(target); err != nil {
		return r, nil, err
	}
	if path == "" && method == http.MethodOptions {
		path = "*"
	} else if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}

	rewritten = append(make([]byte, 0, len(text)+len("Host: \r\n")), method+" "+path+" "+version+"\n"...)
	hasHost, dropping := false, false
	for line := range bytes.Lines(fieldLines) {
		name, _, _ := bytes.Cut(line, []byte(":"))
		is := func(wanted string) bool { return bytes.EqualFold(name, []byte(wanted)) }
		if line[0] != ' ' && line[0] != '\t' { // Otherwise the line continues the previous field.
			dropping, hasHost = is("Proxy-Connection") || is("Proxy-Authorization"), hasHost || is("Host")
		}
		if isBlank(line) && !hasHost {
			rewritten = append(rewritten, "Host: "+host+"\r\n"...)
		}
		if !dropping {
			rewritten = append(rewritten, line...)
		}
	}
	return r, rewritten, nil
}

var defaultPorts = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}

// splitTarget takes an absolute URL apart. Its path stays exactly as it was written.
func splitTarget(target string) (o origin, host, path string, err error) {
	scheme, rest, absolute := strings.Cut(target, "://")
	if !absolute || strings.Contains(scheme, "/") {
		return o, "", "", badRequest("ask for an absolute http:// or https:// URL, or send CONNECT on a new connection")
	}
	port := defaultPorts[strings.ToLower(scheme)]
	if port == "" {
		return o, "", "", badRequest("it does not speak %.20q: have the client use SOCKS5 or CONNECT for that", scheme)
	}
	if i := strings.IndexAny(rest, "/?#"); i >= 0 {
		rest, path = rest[:i], rest[i:]
	}
	authority, err := url.Parse("//" + rest)
	if err != nil || authority.Hostname() == "" {
		return o, "", "", badRequest("the URL has no valid host")
	}
	address := net.JoinHostPort(strings.ToLower(authority.Hostname()), cmp.Or(authority.Port(), port))
	return origin{address, port == "443"}, authority.Host, path, nil
}
