package admit

import (
	"container/list"
	"sync"
	"time"

	"github.com/weir/weir/internal/doorkeeper"
)

const (
	maxShards = 16
	// leastShard keeps the shards so large that they fill at about the same time.
	leastShard = 1024
)

// A table holds the meters. It knows a client by a secret hash of 64 bits, so two
// in a full default table share a meter about once in eight billion tables.
type table struct {
	settings Settings
	epoch    time.Time
	shards   []shard

	mu        sync.Mutex // taken after a shard's
	door      doorkeeper.Filter
	strangers meter
}

type shard struct {
	mu      sync.Mutex
	room    int
	clients map[uint64]*client
	quiet   list.List // of *client, longest quiet first
}

type client struct {
	meter
	hash  uint64
	place *list.Element
}

func (t *table) init(s Settings) {
	t.settings, t.epoch, t.strangers = s, time.Now(), newMeter(&s)
	t.shards = make([]shard, max(1, min(s.MaxClients/leastShard, maxShards)))
	for i := range t.shards {
		t.shards[i].room, t.shards[i].clients = s.MaxClients/len(t.shards), make(map[uint64]*client)
	}
}

func (t *table) admit(hash uint64) (time.Duration, bool) {
	s := &t.shards[hash>>32*uint64(len(t.shards))>>32]
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(t.epoch) // under the lock, so that it never goes back

	if c := s.clients[hash]; c != nil {
		s.quiet.MoveToBack(c.place)
		return c.admit(&t.settings, now)
	}
	for s.quiet.Len() > 0 && s.quietest().idle(&t.settings, now) {
		s.forgetQuietest()
	}
	if len(s.clients) == s.room {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.door.TestAndAdd(hash) {
			return t.strangers.admit(&t.settings, time.Since(t.epoch))
		}
		s.forgetQuietest()
	}
	c := &client{meter: newMeter(&t.settings), hash: hash}
	s.clients[hash], c.place = c, s.quiet.PushBack(c)
	return c.admit(&t.settings, now)
}

func (s *shard) quietest() *client {
	c, _ := s.quiet.Front().Value.(*client)
	return c
}

func (s *shard) forgetQuietest() {
	delete(s.clients, s.quietest().hash)
	s.quiet.Remove(s.quiet.Front())
}

func (t *table) size() (n int) {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		n += len(s.clients)
		s.mu.Unlock()
	}
	return n
}
