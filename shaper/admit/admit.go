// Package admit limits how often each client may start something, such as a connection.
//
//	limiter := admit.New[netip.Addr](admit.Settings{Count: 100, Per: time.Second})
//	if wait, ok := limiter.Admit(addr); ok {
//		time.Sleep(wait) // Only a leaky bucket returns a wait.
//		serve(conn)
//	}
//
// A refused request is not counted, so a client that keeps trying is admitted at the
// rate of the limit.
//
// admit.go holds the [Limiter] and its table of clients, and meter.go holds the five
// algorithms.
package admit

import (
	"cmp"
	"sync"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
)

// An Algorithm is a way to enforce a limit of Count requests in each period of length Per.
type Algorithm uint8

const (
	// TokenBucket admits Burst requests at once, and then Count in each period.
	TokenBucket Algorithm = iota
	// LeakyBucket delays requests so that they start Per ÷ Count apart, in order of
	// arrival. Up to Burst requests may wait, and further requests are refused.
	LeakyBucket
	// FixedWindow admits Count requests in each window of length Per. The first window
	// starts when the limiter is made. Up to twice Count requests can be admitted close
	// together, around the boundary between two windows.
	FixedWindow
	// SlidingLog admits at most Count requests in any interval of length Per. It stores
	// 8 bytes for each request that was admitted in the last period.
	SlidingLog
	// SlidingCounter approximates SlidingLog with the counts of two fixed windows. It
	// assumes that the requests of the previous window were evenly spaced.
	SlidingCounter
)

// Settings describe a limit.
type Settings struct {
	Algorithm Algorithm
	// Count and Per must be above zero.
	Count int
	Per   time.Duration
	// Burst applies to TokenBucket and LeakyBucket. Zero means Count.
	Burst int
	// MaxClients bounds the table of clients. Zero means 65,536. A client is removed once
	// its past requests can no longer affect a decision. While the table is full, all
	// clients that appear for the first time share one overflow bucket. A client that
	// appears again evicts the least recently seen client.
	MaxClients int
}

const (
	defaultMaxClients = 1 << 16
	maxShards         = 16
	// minShardSize keeps the shards large enough to fill at about the same time.
	minShardSize = 1024
)

// A Limiter enforces a separate limit for each client of type K. It uses the monotonic
// clock, is safe for concurrent use, starts no goroutine, and needs no closing.
type Limiter[K comparable] struct {
	settings Settings
	epoch    time.Time
	shards   []shard

	// Lock order: a shard's mu comes before overflowMu.
	overflowMu sync.Mutex
	overflow   meter // the overflow bucket, for clients that a full shard does not admit
}

// A shard is a part of the table of clients, with its own lock. The key is a client's
// randomly seeded 64-bit hash. The chance that a full table of the default size holds
// any collision is about one in eight billion.
type shard struct {
	mu     sync.Mutex
	meters *doorkeeper.Table[uint64, meter]
}

// New returns a limiter. It panics if a setting is out of range.
func New[K comparable](s Settings) *Limiter[K] {
	if s.Algorithm > SlidingCounter || s.Count <= 0 || s.Per <= 0 || s.Burst < 0 || s.MaxClients < 0 {
		panic("admit: settings out of range")
	}
	s.Burst = cmp.Or(s.Burst, s.Count)
	s.MaxClients = cmp.Or(s.MaxClients, defaultMaxClients)

	shards := make([]shard, max(1, min(s.MaxClients/minShardSize, maxShards)))
	filter := new(doorkeeper.Filter)
	for i := range shards {
		shards[i].meters = doorkeeper.NewTable[uint64, meter](s.MaxClients/len(shards), filter)
	}
	return &Limiter[K]{settings: s, epoch: time.Now(), shards: shards, overflow: newMeter(&s)}
}

// Admit decides on one request from a client. If ok is true, the caller must delay the
// request by wait. Admit allocates nothing for a client that is in the table, unless a
// sliding log has to grow.
func (l *Limiter[K]) Admit(client K) (wait time.Duration, ok bool) {
	hash := doorkeeper.Hash(client)
	// Multiplying and shifting maps the top half of the hash to a shard without a division.
	s := &l.shards[(hash>>32)*uint64(len(l.shards))>>32]
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(l.epoch) // Reading the clock under the lock keeps a meter's times in order.

	entry := s.meters.Entries[hash]
	if entry == nil {
		s.meters.Expire(func(m meter) bool { return m.expired(&l.settings, now) })
		if !s.meters.Admits(hash) {
			l.overflowMu.Lock()
			defer l.overflowMu.Unlock()
			return l.overflow.admit(&l.settings, time.Since(l.epoch))
		}
		entry = &doorkeeper.Entry[uint64, meter]{Key: hash, Value: newMeter(&l.settings)}
	}
	s.meters.Touch(entry)
	return entry.Value.admit(&l.settings, now)
}
