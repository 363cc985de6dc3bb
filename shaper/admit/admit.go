// Package admit limits how often something may start, for each client.
//
//	limiter := admit.New[netip.Addr](admit.Settings{Count: 100, Per: time.Second})
//	if wait, ok := limiter.Admit(addr); ok {
//		time.Sleep(wait) // zero, except for a leaky bucket
//		serve(conn)
//	}
//
// What is refused counts for nothing, so a client that keeps trying gets in at
// the limit's pace.
package admit

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
)

// An Algorithm is a way to hold a limit of Count in each Per.
type Algorithm uint8

const (
	// TokenBucket admits Burst at once, and then Count in each Per.
	TokenBucket Algorithm = iota
	// LeakyBucket releases them evenly, one in each Per ÷ Count, in order of
	// arrival. Burst may wait, and more are refused.
	LeakyBucket
	// FixedWindow admits Count in each Per since the limiter was made. Twice that
	// can come close together, on both sides of a window's edge.
	FixedWindow
	// SlidingLog admits Count in any span of Per, exactly. It keeps 8 bytes for
	// each that it admitted in the last one.
	SlidingLog
	// SlidingCounter estimates that from two fixed windows, as if the earlier
	// one's had come evenly.
	SlidingCounter
)

// DefaultMaxClients is what a zero MaxClients stands for.
const DefaultMaxClients = 1 << 16

// Settings describe a limit.
type Settings struct {
	Algorithm Algorithm
	// Count and Per must be above zero.
	Count int
	Per   time.Duration
	// Burst is for the two buckets. Zero is Count.
	Burst int
	// MaxClients bounds the table. A client leaves it by itself once it is as good
	// as new. While it is full, a client must come twice to displace the one that
	// was quiet longest, and all that come for the first time share one limit.
	MaxClients int
}

// A Limiter holds a limit for each client of type K, on the monotonic clock. It
// is safe for concurrent use, starts no goroutine, and needs no closing.
type Limiter[K comparable] struct {
	table table
}

// New returns a limiter. It panics if s is out of range.
func New[K comparable](s Settings) *Limiter[K] {
	if s.Algorithm > SlidingCounter || s.Count <= 0 || s.Per <= 0 || s.Burst < 0 || s.MaxClients < 0 {
		panic("admit: settings out of range")
	}
	s.Burst, s.MaxClients = cmp.Or(s.Burst, s.Count), cmp.Or(s.MaxClients, DefaultMaxClients)
	l := new(Limiter[K])
	l.table.init(s)
	return l
}

// Admit decides on one arrival from a client. If it is admitted, the caller must
// hold it back for wait. It allocates nothing for a client in the table, unless a
// sliding log has to grow.
func (l *Limiter[K]) Admit(client K) (wait time.Duration, ok bool) {
	return l.table.admit(doorkeeper.Hash(client))
}

// Clients returns how many are in the table.
func (l *Limiter[K]) Clients() int { return l.table.size() }
