package cluster

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/shaper"
)

// keyFormat is the version of the values in Redis. It is part of every key.
const keyFormat = 1

var (
	//go:embed lease.lua
	leaseSource string
	leaseScript = redis.NewScript(leaseSource)

	//go:embed membership.lua
	membershipSource string
	membershipScript = redis.NewScript(membershipSource)

	//go:embed admit.lua
	admitSource string
	admitScript = redis.NewScript(admitSource)
)

// A store gives one instance access to its cluster's keys in Redis. Any goroutine may call
// takeToken. Only one goroutine at a time may call the other methods.
type store struct {
	locator    *locator
	keyPrefix  string
	instanceID string

	client  redis.UniversalClient // This is nil before the first exchange, and after a failed one.
	masters []string              // The clients were made for these servers.

	// admitClient is separate from client, so that a flood of new connections delays no
	// lease. It is nil until connect first succeeds, and each later success replaces it.
	admitClient atomic.Pointer[redis.UniversalClient]
}

// newStore returns a store that has not connected yet. The caller must close it.
func newStore(address, cluster, instanceID string) (*store, error) {
	parsed, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	keyPrefix := fmt.Sprintf("weir:%d:%s:", keyFormat, url.QueryEscape(cluster))
	return &store{locator: &locator{url: parsed}, keyPrefix: keyPrefix, instanceID: instanceID}, nil
}

// A request takes or renews the lease on one limit. A request whose limit is zero releases
// the lease. lease.lua describes the fields.
type request struct {
	key               string
	limit, need, held shaper.Rate
	wantsSpare        bool
}

// wantsAll reports whether the request asks for the full limit.
func (r request) wantsAll() bool { return r.need == r.limit }

// A grant is the answer to a request. lease.lua describes the fields.
type grant struct {
	share, fairShare, lowestLimit shaper.Rate
	holders                       int
}

// A reply is the result of one exchange.
type reply struct {
	sent      time.Time
	instances int
	// membershipAge is how long the list of instances has existed in Redis.
	membershipAge time.Duration
	grants        []grant // There is one grant for each request, in the same order.
	err           error
}

// Redis truncates the numbers that a script returns to integers, so rates are sent in
// thousandths of a byte per second.
const rateScale = 1000

func encodeRate(r shaper.Rate) int64 { return int64(math.Ceil(float64(r) * rateScale)) }
func decodeRate(n int64) shaper.Rate { return shaper.Rate(n) / rateScale }

// connect finds the servers, makes both clients, and loads the scripts.
func (s *store) connect(ctx context.Context) error {
	t, err := s.locator.locate(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s.client, s.masters = s.locator.url.newClient(t), t.masters
	if err := loadScripts(ctx, s.client, t); err != nil {
		return err
	}
	s.replaceAdmitClient(new(s.locator.url.newClient(t)))
	return nil
}

// exchange sends requests in one pipeline, and connects first if necessary. The same
// pipeline renews the instance's membership if stay is true, and otherwise ends it.
func (s *store) exchange(ctx context.Context, requests []request, stay bool) (r reply) {
	defer func() {
		if r.err != nil {
			s.disconnect() // A new client has no back-off state, and receives no late reply.
		}
	}()
	if !slices.Equal(s.masters, s.locator.known().masters) {
		s.disconnect() // There was a failover, and the old master may still answer.
	}
	if s.client == nil {
		if err := s.connect(ctx); err != nil {
			return reply{err: err}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	pipeline, ttl := s.client.Pipeline(), leaseTime.Milliseconds()
	calls := []*redis.Cmd{membershipScript.EvalSha(ctx, pipeline, []string{s.keyPrefix + "instances"}, s.instanceID, stay, ttl)}
	for _, req := range requests {
		calls = append(calls, leaseScript.EvalSha(ctx, pipeline, []string{s.keyPrefix + req.key},
			s.instanceID, encodeRate(req.limit), encodeRate(req.need), encodeRate(req.held), req.wantsSpare, ttl))
	}
	r.sent = time.Now()
	if _, err := pipeline.Exec(ctx); err != nil {
		return reply{err: err}
	}
	for i, call := range calls {
		switch n, _ := call.Int64Slice(); {
		case i == 0 && len(n) == 2:
			r.instances, r.membershipAge = int(n[0]), time.Duration(n[1])*time.Millisecond
		case i > 0 && len(n) == 4:
			r.grants = append(r.grants, grant{decodeRate(n[0]), decodeRate(n[1]), decodeRate(n[2]), int(n[3])})
		default:
			return reply{err: errors.New("a Redis script returned an unexpected answer")}
		}
	}
	return r
}

// A singleAttempt is a command that go-redis does not send again when its reply is lost.
// The redirects of a Redis Cluster are still followed, because a redirected command has not run.
type singleAttempt struct{ *redis.Cmd }

func (singleAttempt) NoRetry() bool { return true }

// takeToken takes a token from the bucket under a key, and reports whether there was one.
// intervalMicros is the time between two tokens. A call that fails takes at most one token.
func (s *store) takeToken(ctx context.Context, key string, intervalMicros float64, burst int) (bool, error) {
	client := s.admitClient.Load()
	if client == nil {
		return false, redis.ErrClosed
	}
	run := func(command, script string) (bool, error) {
		const keyPosition = 3
		cmd := redis.NewCmd(ctx, command, script, 1, s.keyPrefix+key, intervalMicros, burst)
		cmd.SetFirstKeyPos(keyPosition)
		if err := (*client).Process(ctx, singleAttempt{cmd}); err != nil {
			return false, err
		}
		return cmd.Bool()
	}
	taken, err := run("evalsha", admitScript.Hash())
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		return run("eval", admitSource)
	}
	return taken, err
}

func (s *store) replaceAdmitClient(client *redis.UniversalClient) {
	if old := s.admitClient.Swap(client); old != nil {
		_ = (*old).Close() // Nothing can be done about a failure to close.
	}
}

// close closes both clients.
func (s *store) close() {
	s.disconnect()
	s.replaceAdmitClient(nil)
}

// disconnect closes the client for leases, so that the next exchange connects again.
func (s *store) disconnect() {
	if s.client != nil {
		_ = s.client.Close() // Nothing can be done about a failure to close.
		s.client = nil
	}
}
