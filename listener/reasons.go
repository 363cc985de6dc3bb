package listener

import (
	"iter"
	"log/slog"
)

// A DropReason is why a datagram was lost.
type DropReason uint8

// The reasons.
const (
	QueueFull     DropReason = iota // a queue overflowed
	OutOfMemory                     // the memory bound was reached
	FlowRefused                     // for a [Refusal] other than an outage
	FlowEnded                       // its flow ended, or never reached the upstream
	Undeliverable                   // it could not be sent
	Kernel                          // the socket's buffer was full; a train may count as one
	Lost                            // by the loss that was asked for
	Outage                          // by the state that was asked for
	dropReasons
)

// String returns the reason's name in logs and metrics.
func (r DropReason) String() string {
	return [dropReasons]string{"queue_full", "out_of_memory", "flow_refused", "flow_ended", "undeliverable", "kernel", "lost", "outage"}[r]
}

// A Refusal is why a connection or flow was turned away.
type Refusal uint8

// The reasons.
const (
	Denied      Refusal = iota // by the policy
	InOutage                   // by the state that was asked for
	BadHeader                  // a trusted sender gave no valid PROXY header
	ClientFull                 // at its client's cap
	Full                       // at the listener's cap, or the host's
	Unseen                     // likewise, and it must come again to displace anyone
	NotAdmitted                // by the Admitter
	Stopping                   // the listener is
	Loop                       // its datagram has gone round a loop of proxies until its hop limit ran out
	BadRequest                 // it asked a forward proxy for something that that does not do
	Forbidden                  // it asked a forward proxy for a destination that it may not reach
	refusalReasons
)

// String returns the reason's name in logs and metrics.
func (r Refusal) String() string {
	return [refusalReasons]string{"denied", "outage", "bad_header", "client_full", "full", "unseen", "not_admitted", "stopping", "loop", "bad_request", "forbidden"}[r]
}

func (r Refusal) drops() DropReason {
	if r == InOutage {
		return Outage
	}
	return FlowRefused
}

// Drops counts lost datagrams by [DropReason].
type Drops [dropReasons]int64

// Total returns the sum over all reasons.
func (d Drops) Total() int64 { return total(d[:]) }

// All yields each reason's name and count.
func (d Drops) All() iter.Seq2[string, int64] { return named[DropReason](d[:]) }

// Refusals counts by [Refusal]. Each try of a UDP client is one.
type Refusals [refusalReasons]int64

// Total returns the sum over all reasons.
func (r Refusals) Total() int64 { return total(r[:]) }

// All yields each reason's name and count.
func (r Refusals) All() iter.Seq2[string, int64] { return named[Refusal](r[:]) }

func total(counts []int64) (sum int64) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

type reason interface {
	~uint8
	String() string
}

func named[R reason](counts []int64) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for why, n := range counts {
			if !yield(R(why).String(), n) {
				return
			}
		}
	}
}

// Attrs returns the counts that are not zero, for a log.
func Attrs(counts iter.Seq2[string, int64]) (attrs []slog.Attr) {
	for name, n := range counts {
		attrs = appendCount(attrs, name, n)
	}
	return attrs
}

func appendCount(attrs []slog.Attr, key string, n int64) []slog.Attr {
	if n == 0 {
		return attrs
	}
	return append(attrs, slog.Int64(key, n))
}
