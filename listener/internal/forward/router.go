package forward

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/queue"
)

const (
	// freeHead is how much of a request's head a router holds outside its memory budget.
	freeHead = 4 << 10
	// maxPipelined bounds the requests that await a response. Further ones wait.
	maxPipelined = 1024
)

// RouterOptions are what a [Router] works with.
type RouterOptions struct {
	Network sock.Network
	Memory  buffer.Budget
	Dial    Dial
	// Background runs a dial on a goroutine.
	Background func(func())
	// Failed is told why a request could not be passed on.
	Failed func(error)
	// ResetOnFailure has the client see a reset then, in place of an error response
	// that it could take for the server's.
	ResetOnFailure bool
}

// A Router is the upstream of a client that sends plain HTTP requests, which may be for many
// servers. To the relay it is one [sock.Stream]. It has one server at a time, parses only the
// framing, and relays the bytes, so the server's closes and resets reach the client too.
type Router struct {
	options RouterOptions
	client  sock.Stream
	waker   sock.Waker

	requests, responses framer
	head                []byte // of the request that is being read
	reserved            int    // of the memory budget, for that and then for unsent

	// next is the request whose head is complete, but has not yet gone to a server. unsent
	// is the rest of that head, which may outlast it. If it cannot go to any, failure says why.
	next    *request
	unsent  []byte
	failure error

	dialing     *dialing
	server      sock.Stream // nil before the first request, between two servers, and after a failure
	origin      origin
	outstanding queue.FIFO[request] // sent, and not yet answered in full

	// ended says that the client has been given the end of the responses, or will be after
	// reply. No request goes to another server from then on.
	ended bool
	reply []byte
	fault sock.Failure
}

// NewRouter returns the router for a client, whose stream has the same waker.
func NewRouter(options RouterOptions, client sock.Stream, waker sock.Waker) *Router {
	return &Router{options: options, client: client, waker: waker}
}

// AwaitsClient reports whether the client is in the middle of a head, or has had an error and
// should close. It should not be waited for longer than [RequestTimeout]. r may be nil.
func (r *Router) AwaitsClient() bool {
	return r != nil && r.outstanding.Len() == 0 && (len(r.head) > 0 || r.failure != nil)
}

// Writable moves the last head on towards its server, and reports whether more may follow it.
func (r *Router) Writable() bool {
	r.route()
	switch {
	case r.failure != nil:
		return r.ended && r.Failure() == sock.NoError
	case r.next != nil || len(r.unsent) > 0:
		return false
	case r.requests.between() && r.outstanding.Len() > 0 && (r.outstanding.Newest().upgrade || r.outstanding.Len() >= maxPipelined):
		return false // only the response to an upgrade tells whether what follows is HTTP
	default:
		return r.server == nil || r.server.Writable()
	}
}

// Write takes bytes of one head or one body.
func (r *Router) Write(p []byte) int {
	switch {
	case r.failure != nil:
		return len(p) // they are discarded, since closing on them would reset the error response
	case r.requests.inHead():
		return r.readHead(p)
	}
	ahead := r.requests
	n := r.server.Write(p[:ahead.scan(p)])
	r.requests.scan(p[:n])
	return n
}

func (r *Router) readHead(p []byte) int {
	n := r.requests.scan(p)
	size := len(r.head) + n
	if need := 2*size - r.reserved; size > freeHead && need > 0 { // append may double it
		if size > maxHead || !r.options.Memory.Reserve(need) {
			r.fail(errLongHead)
			return n
		}
		r.reserved += need
	}
	if !r.requests.between() { // or else it was just an empty line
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
	r.failure, r.next, r.head, r.unsent = err, nil, nil, nil
	r.releaseMemory()
	r.options.Failed(err)
}

func (r *Router) releaseMemory() {
	if r.reserved > 0 {
		r.options.Memory.Release(r.reserved)
		r.reserved = 0
	}
}

// route takes the next request as far as it can go now: to its server, once the one before
// has answered all of its own.
func (r *Router) route() {
	if r.next != nil && (r.server == nil || r.next.origin != r.origin) && r.outstanding.Len() == 0 {
		r.changeServer()
	}
	if r.failure != nil && !r.ended && r.outstanding.Len() == 0 {
		r.leaveServer(true)
		if r.ended = true; r.options.ResetOnFailure {
			r.fault = sock.Aborted
		} else {
			r.reply = errorResponse(r.failure)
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
		r.fault = sock.BrokenPipe // as if it had been sent to the server that closed
		return
	}
	if r.dialing == nil {
		r.leaveServer(true)
		r.dialing = r.dial(r.next.origin)
	}
	conn, done, err := r.dialing.take()
	if !done {
		return
	}
	if r.dialing = nil; err == nil {
		r.origin, r.responses = r.next.origin, framer{}
		r.server, err = r.options.Network.Stream(conn, r.waker, r.client)
	}
	if err != nil {
		r.fail(err)
	}
}

func (r *Router) leaveServer(clean bool) {
	if r.server != nil {
		r.server.Close(clean)
		r.server = nil
	}
}

// A dialing is a connection that is being made on another goroutine.
type dialing struct {
	cancel context.CancelFunc

	mu              sync.Mutex
	conn            sock.Conn
	err             error
	done, abandoned bool
}

func (r *Router) dial(to origin) *dialing {
	ctx, cancel := context.WithCancel(context.Background())
	d := &dialing{cancel: cancel}
	r.options.Background(func() {
		defer cancel()
		conn, err := r.options.Dial(ctx, to.address)
		if err == nil && to.secure {
			conn, err = secure(ctx, conn, to.address)
		}
		d.finish(conn, err)
		r.waker.Wake()
	})
	return d
}

func secure(ctx context.Context, conn sock.Conn, address string) (sock.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(address) // it has been dialed
	conn, err := sock.TLSClient(ctx, conn, &tls.Config{ServerName: host, NextProtos: []string{"http/1.1"}})
	if err != nil {
		return nil, fmt.Errorf("TLS with %s: %w", address, err)
	}
	return conn, nil
}

func (d *dialing) finish(conn sock.Conn, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn, d.err, d.done = conn, err, true; d.abandoned && err == nil {
		conn.Close(false)
	}
}

func (d *dialing) take() (conn sock.Conn, done bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.conn, d.done, d.err
}

func (d *dialing) abandon() {
	d.cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.abandoned = true; d.done && d.err == nil {
		d.conn.Close(false)
	}
}

// Pending is about the server's responses, or else the router's own.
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

// Discard follows the framing of the responses as they leave.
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
			r.answered()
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
			r.answered()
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
		r.answered()
	default:
		if r.responses.beginBody(opaque); r.responses.between() {
			r.answered()
		}
	}
}

// answered notes the end of a response, which a request may have been waiting for.
func (r *Router) answered() {
	if r.outstanding.Len() == 0 {
		return
	}
	waited := r.outstanding.Len() >= maxPipelined
	if r.outstanding.PopOldest().upgrade || waited || r.next != nil || r.failure != nil {
		r.Yield()
	}
}

// PauseReadEvents implements [sock.Stream], as do the methods below, by asking the server if there is one.
func (r *Router) PauseReadEvents() {
	if r.server != nil {
		r.server.PauseReadEvents()
	}
}

// LimitWindow is about the present server.
func (r *Router) LimitWindow(window int) {
	if r.server != nil {
		r.server.LimitWindow(window)
	}
}

// RoundTrip is about the present server.
func (r *Router) RoundTrip() time.Duration {
	if r.server == nil {
		return 0
	}
	return r.server.RoundTrip()
}

// Unacked is about the present server.
func (r *Router) Unacked() int {
	if r.server == nil {
		return 0
	}
	return r.server.Unacked()
}

// Fault is the server's, or else the router's own.
func (r *Router) Failure() sock.Failure {
	if r.server == nil {
		return r.fault
	}
	return max(r.fault, r.server.Failure())
}

// CloseWrite passes the client's FIN on. Without a server, no response is to come.
func (r *Router) CloseWrite() {
	if r.server == nil {
		r.ended = true
	} else {
		r.server.CloseWrite()
	}
}

// Yield uses the alarm, since there may be no server to do it.
func (r *Router) Yield() { r.Alarm().Within(0) }

// Alarm returns the client's.
func (r *Router) Alarm() sock.Alarm { return r.client.Alarm() }

// Close gives up any dial, and closes the server's connection.
func (r *Router) Close(clean bool) {
	if r.dialing != nil {
		r.dialing.abandon()
	}
	r.leaveServer(clean)
	r.releaseMemory()
}
