package forward

import (
	"time"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/queue"
)

const (
	// unchargedHead is how many bytes of a request's head a router may hold without reserving memory.
	unchargedHead = 4 << 10
	// maxPipelined bounds the requests that await a response. Further requests stay in the client's socket.
	maxPipelined = 1024
)

// RouterOptions are the dependencies of a [Router].
type RouterOptions struct {
	Network sock.Network
	Memory  buffer.Budget
	Dial    Dial
	// Background runs a function on a new goroutine.
	Background func(func())
	// Failed is called with the reason why a request could not be passed on.
	Failed func(error)
	// ResetOnFailure then resets the client's connection. Otherwise the client gets an error
	// response, which it could mistake for the server's.
	ResetOnFailure bool
}

// A Router is the upstream of a client that sends plain HTTP requests, each of which may be for a
// different server. The relay sees it as one [sock.Stream].
//
// A router is connected to one server at a time. It rewrites the target of each request, and speaks TLS
// for an https URL. Beyond that it only follows the framing of messages and relays their bytes, so the
// server's closes and resets reach the client too.
type Router struct {
	options RouterOptions
	client  sock.Stream
	waker   sock.Waker

	requests, responses framer
	head                []byte // the part of a request's head that has been read so far
	reserved            int    // the memory that is reserved for head, and later for unsent

	next   *request // a request whose head is complete, and which waits for its server
	unsent []byte   // the part of a rewritten head that the server has not taken yet
	err    error    // why a request could not be passed on
	// requestWaiting says that Write has had to turn bytes down. Until then the router counts as
	// writable, so that the relay goes on reading and sees a client that closes.
	requestWaiting bool

	dialing     *asyncDial
	server      sock.Stream         // nil before the first request, between two servers, and after an error
	origin      origin              // of server
	outstanding queue.FIFO[request] // sent to server, and not yet answered in full

	// ended says that no more responses will come, except for reply. After that no request goes to a new server.
	ended         bool
	reply         []byte // the router's own error response
	streamFailure sock.Failure
}

// NewRouter returns the router for a client, whose stream has the same waker.
func NewRouter(options RouterOptions, client sock.Stream, waker sock.Waker) *Router {
	return &Router{options: options, client: client, waker: waker}
}

// AwaitsClient reports whether the client is in the middle of a head, or has had an error and
// should close. Such a client gets no more than [RequestTimeout]. r may be nil.
func (r *Router) AwaitsClient() bool {
	return r != nil && r.outstanding.Len() == 0 && (len(r.head) > 0 || r.err != nil)
}

// PauseReadEvents implements [sock.Stream] by calling the current server, if there is one.
func (r *Router) PauseReadEvents() {
	if r.server != nil {
		r.server.PauseReadEvents()
	}
}

// LimitWindow limits the current server's socket.
func (r *Router) LimitWindow(window int) {
	if r.server != nil {
		r.server.LimitWindow(window)
	}
}

// RoundTrip returns the round-trip time to the current server.
func (r *Router) RoundTrip() time.Duration {
	if r.server == nil {
		return 0
	}
	return r.server.RoundTrip()
}

// Unacked returns the bytes that the current server has not acknowledged.
func (r *Router) Unacked() int {
	if r.server == nil {
		return 0
	}
	return r.server.Unacked()
}

// Failure returns the current server's failure, or else the router's own.
func (r *Router) Failure() sock.Failure {
	if r.server == nil {
		return r.streamFailure
	}
	return max(r.streamFailure, r.server.Failure())
}

// CloseWrite passes the client's FIN on. Without a server, no response is to come.
func (r *Router) CloseWrite() {
	if r.server == nil {
		r.ended = true
	} else {
		r.server.CloseWrite()
	}
}

// Yield wakes the relay through the alarm, since there may be no server socket to do that.
func (r *Router) Yield() { r.Alarm().Within(0) }

// Alarm returns the alarm of the client's stream.
func (r *Router) Alarm() sock.Alarm { return r.client.Alarm() }

// Close gives up any dial, and closes the server's connection.
func (r *Router) Close(clean bool) {
	if r.dialing != nil {
		r.options.Background(r.dialing.abandon)
	}
	r.closeServer(clean)
	r.releaseMemory()
}
