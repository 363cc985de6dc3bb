package forward

import (
	"net/http"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
)

// This file is the router's reading side: it passes the responses on, and notes where each one ends.

// Pending returns the unread bytes of the server's responses, or else of the router's error response.
func (r *Router) Pending() (n int, ended bool) {
	if r.server == nil {
		return len(r.reply), r.ended && len(r.reply) == 0
	}
	n, ended = r.server.Pending()
	r.ended = r.ended || ended
	return n, ended
}

// Peek implements [sock.Source].
func (r *Router) Peek(p []byte) int {
	if r.server == nil {
		return copy(p, r.reply)
	}
	return r.server.Peek(p)
}

// Discard consumes n bytes of the responses, and parses their framing.
func (r *Router) Discard(n int) {
	if r.server == nil {
		r.reply = r.reply[n:]
		return
	}
	if n <= r.responses.unparsed() {
		r.skipBody(n)
	} else {
		again := buffer.Get(n)
		defer again.Put()
		r.scanResponses(again.Bytes[:r.server.Peek(again.Bytes)])
	}
	r.server.Discard(n)
}

// Forward moves a body without copying it, where the system can.
func (r *Router) Forward(dst sock.Stream, n int) int {
	if r.server == nil || r.responses.unparsed() == 0 || r.responses.part == chunkData && r.responses.unparsed() < n {
		return sock.Copy(dst, r, n)
	}
	n = r.server.Forward(dst, min(n, r.responses.unparsed()))
	r.skipBody(n)
	return n
}

func (r *Router) skipBody(n int) {
	if n > 0 {
		if r.responses.skip(n); r.responses.between() {
			r.responseEnded()
		}
	}
}

func (r *Router) scanResponses(p []byte) {
	for len(p) > 0 {
		inBody := !r.responses.inHead()
		p = p[r.responses.scan(p):]
		if r.responses.part == headEnd {
			r.beginResponseBody()
		} else if inBody && r.responses.between() {
			r.responseEnded()
		}
	}
}

func (r *Router) beginResponseBody() {
	var to request
	if r.outstanding.Len() > 0 {
		to = *r.outstanding.Oldest()
	}
	switch status := r.responses.head.status; {
	case status == http.StatusSwitchingProtocols && to.upgrade:
		r.responses.part = opaque
		r.outstanding.Oldest().upgrade = false
		r.requests.part = opaque
		r.Yield()
	case status >= http.StatusContinue && status < http.StatusOK: // the final response is yet to come
		r.responses.part = startLine
	case to.headOnly || status == http.StatusNoContent || status == http.StatusNotModified:
		r.responses.part = startLine
		r.responseEnded()
	default:
		if r.responses.beginBody(opaque); r.responses.between() {
			r.responseEnded()
		}
	}
}

// responseEnded completes the oldest request, and wakes the relay if another one was waiting for that.
func (r *Router) responseEnded() {
	if r.outstanding.Len() == 0 {
		return
	}
	waited := r.outstanding.Len() >= maxPipelined
	if r.outstanding.PopOldest().upgrade || waited || r.next != nil || r.err != nil {
		r.Yield()
	}
}
