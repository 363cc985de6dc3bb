package forward

import "github.com/weir/weir/internal/sock"

// This file is the router's writing side: it takes the client's requests, and sends each to its server.

// Writable first tries to send the latest request's head to its server. It then reports whether
// the router can take more bytes.
func (r *Router) Writable() bool {
	r.route()
	switch {
	case r.err != nil:
		return r.ended && r.Failure() == sock.NoError
	case r.next != nil || len(r.unsent) > 0:
		return false
	case r.requestWaiting && r.mustHoldRequests():
		return false
	default:
		return r.server == nil || r.server.Writable()
	}
}

// Write takes the bytes of p up to the end of the current head or body, and returns their number.
func (r *Router) Write(p []byte) int {
	switch {
	case r.err != nil:
		return len(p) // Discard them: closing with unread data would send a reset, and lose the error response.
	case r.mustHoldRequests():
		r.requestWaiting = true
		return 0
	case r.requests.inHead():
		r.requestWaiting = false
		return r.readHead(p)
	}
	ahead := r.requests
	n := r.server.Write(p[:ahead.scan(p)])
	r.requests.scan(p[:n])
	return n
}

// mustHoldRequests reports whether the client's next bytes must wait for a response. After a request
// to upgrade, only its response tells whether those bytes are HTTP.
func (r *Router) mustHoldRequests() bool {
	return r.requests.between() && r.outstanding.Len() > 0 && (r.outstanding.Newest().upgrade || r.outstanding.Len() >= maxPipelined)
}

func (r *Router) readHead(p []byte) int {
	n := r.requests.scan(p)
	size := len(r.head) + n
	if need := 2*size - r.reserved; size > unchargedHead && need > 0 { // append may double the head's capacity.
		if size > maxHead || !r.options.Memory.Reserve(need) {
			r.fail(errLongHead)
			return n
		}
		r.reserved += need
	}
	if !r.requests.between() { // An empty line before a request is dropped.
		r.head = append(r.head, p[:n]...)
	}
	if r.requests.part != headEnd {
		return n
	}

	next, rewritten, err := rewriteHead(r.head, r.requests.head)
	r.requests.beginBody(startLine)
	if r.head = nil; err != nil {
		r.fail(err)
	} else {
		r.next, r.unsent = &next, rewritten
	}
	return n
}

func (r *Router) fail(err error) {
	r.err, r.next, r.head, r.unsent = err, nil, nil, nil
	r.releaseMemory()
	r.options.Failed(err)
}

func (r *Router) releaseMemory() {
	if r.reserved > 0 {
		r.options.Memory.Release(r.reserved)
		r.reserved = 0
	}
}

// route sends the next request to its server. If that is a different server, the request first
// waits until the current one has answered all of its requests, which keeps responses in order.
func (r *Router) route() {
	if r.next != nil && (r.server == nil || r.next.origin != r.origin) && r.outstanding.Len() == 0 {
		r.changeServer()
	}
	if r.err != nil && !r.ended && r.outstanding.Len() == 0 {
		r.closeServer(true)
		if r.ended = true; r.options.ResetOnFailure {
			r.streamFailure = sock.Aborted
		} else {
			r.reply = errorResponse(r.err)
		}
	}
	if r.next != nil && r.server != nil && r.next.origin == r.origin {
		r.outstanding.Push(*r.next)
		r.next = nil
	}
	for r.next == nil && len(r.unsent) > 0 && r.server.Writable() {
		if r.unsent = r.unsent[r.server.Write(r.unsent):]; len(r.unsent) == 0 {
			r.unsent = nil
			r.releaseMemory()
		}
	}
}

func (r *Router) changeServer() {
	if r.ended {
		r.streamFailure = sock.BrokenPipe // The client has been sent a FIN, so its request fails as on any closed connection.
		return
	}
	if r.dialing == nil {
		r.closeServer(true)
		r.dialing = r.dial(r.next.origin)
	}
	if len(r.dialing.result) == 0 {
		return
	}
	result := <-r.dialing.result
	r.dialing = nil
	if result.err == nil {
		r.origin, r.responses = r.next.origin, framer{}
		r.server, result.err = r.options.Network.Stream(result.conn, r.waker, r.client)
	}
	if result.err != nil {
		r.fail(result.err)
	}
}

func (r *Router) closeServer(clean bool) {
	if r.server != nil {
		r.server.Close(clean)
		r.server = nil
	}
}
