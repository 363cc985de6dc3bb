package stats

import (
	"iter"
	"log/slog"
)

// A DropReason is why a datagram was lost.
type DropReason uint8

// The reasons for a drop. Package listener describes each.
const (
	QueueFull DropReason = iota
	OutOfMemory
	FlowRefused
	FlowEnded
	Undeliverable
	Kernel
	Lost
	Outage
	dropReasons
)

// String returns the reason's name in logs and metrics.
func (r DropReason) String() string {
	return [dropReasons]string{"queue_full", "out_of_memory", "flow_refused", "flow_ended", "undeliverable", "kernel", "lost", "outage"}[r]
}

// A Refusal is why a connection or flow was turned away.
type Refusal uint8

// The reasons for a refusal. Package listener describes each.
const (
	Denied Refusal = iota
	InOutage
	BadHeader
	ClientFull
	Full
	Unseen
	NotAdmitted
	Stopping
	Loop
	BadRequest
	Forbidden
	refusalReasons
)

// String returns the reason's name in logs and metrics.
func (r Refusal) String() string {
	return [refusalReasons]string{"denied", "outage", "bad_header", "client_full", "full", "unseen", "not_admitted", "stopping", "loop", "bad_request", "forbidden"}[r]
}

// Drops counts lost datagrams by [DropReason].
type Drops [dropReasons]int64

// Total returns the sum over all reasons.
func (d Drops) Total() int64 { return total(d[:]) }

// All yields each reason's name and count.
func (d Drops) All() iter.Seq2[string, int64] { return named[DropReason](d[:]) }

// Refusals counts refused connections and flows by [Refusal]. A UDP client that keeps
// sending is refused, and counted, for each attempt.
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

// Attrs returns a log attribute for each count that is not zero.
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
