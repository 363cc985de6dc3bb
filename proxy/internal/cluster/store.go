package cluster

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir/shaper"
)

// keyFormat is the version of what the keys hold.
const keyFormat = 1

var (
	//go:embed lease.lua
	leaseSource string
	//go:embed roll.lua
	rollSource string
	//go:embed admit.lua
	admitSource string

	leaseScript, rollScript, admitScript = redis.NewScript(leaseSource), redis.NewScript(rollSource), redis.NewScript(admitSource)
)

// SilenceLibrary stops go-redis from logging each failed dial, in the whole process.
func SilenceLibrary() { logging.Disable() }

// A store is a cluster's keys in Redis, as one instance uses them. Any goroutine may
// call takeToken, and one goroutine at a time may call its other methods.
type store struct {
	locator *locator
	prefix  string
	id      string

	client  redis.UniversalClient // nil until it has the scripts, and after a failure
	masters []string              // that the clients were made for

	mu sync.Mutex
	// admissions is a client of its own, so that a flood of callers holds up no lease.
	// It is nil until the first connection, and is replaced with each later one.
	admissions redis.UniversalClient
}

// newStore returns a store that has not connected yet. The caller must close it.
func newStore(address, cluster, id string) (*store, error) {
	parsed, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	return &store{locator: &locator{url: parsed}, prefix: keyPrefix(cluster), id: id}, nil
}

func keyPrefix(cluster string) string {
	return fmt.Sprintf("weir:%d:%s:", keyFormat, url.QueryEscape(cluster))
}

// An ask is an instance's report on one limit. Without a limit it is a farewell.
type ask struct {
	key               string
	limit, need, held shaper.Rate
	takesSpare        bool
}

// A grant answers an ask.
type grant struct {
	share, fair, lowest shaper.Rate
	holders             int
}

// A reply is the outcome of one exchange.
type reply struct {
	sent      time.Time
	instances int
	age       time.Duration // of the roll
	grants    []grant
	err       error
}

// Scripts return whole numbers, so rates travel in thousandths.
const precision = 1000

func encode(r shaper.Rate) int64 { return int64(math.Ceil(float64(r) * precision)) }

func (s *store) connect(ctx context.Context) error {
	t, err := s.locator.locate(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	s.client, s.masters = s.locator.url.newClient(t), t.masters
	if err := loadScripts(ctx, s.client, t); err != nil {
		return err
	}
	s.replaceAdmissions(s.locator.url.newClient(t))
	return nil
}

// exchange keeps the instance on the roll, or takes it off, and sends asks, in one batch.
func (s *store) exchange(ctx context.Context, asks []ask, stays bool) (r reply) {
	defer func() {
		if r.err != nil {
			s.disconnect() // a new client knows no back-off, and no reply that is still on its way
		}
	}()
	if !slices.Equal(s.masters, s.locator.known().masters) {
		s.disconnect() // there was a failover, and the old master may still answer
	}
	if s.client == nil {
		if r.err = s.connect(ctx); r.err != nil {
			return r
		}
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	batch, lasts := s.client.Pipeline(), leaseTime.Milliseconds()
	calls := []*redis.Cmd{rollScript.EvalSha(ctx, batch, []string{s.prefix + "instances"}, s.id, stays, lasts)}
	for _, a := range asks {
		calls = append(calls, leaseScript.EvalSha(ctx, batch, []string{s.prefix + a.key}, s.id, encode(a.limit), encode(a.need), encode(a.held), a.takesSpare, lasts))
	}
	r.sent = time.Now()
	if _, r.err = batch.Exec(ctx); r.err != nil {
		return r
	}
	for i, call := range calls {
		switch n, _ := call.Int64Slice(); {
		case i == 0 && len(n) == 2:
			r.instances, r.age = int(n[0]), time.Duration(n[1])*time.Millisecond
		case i > 0 && len(n) == 4:
			r.grants = append(r.grants, grant{shaper.Rate(n[0]) / precision, shaper.Rate(n[1]) / precision, shaper.Rate(n[2]) / precision, int(n[3])})
		default:
			return reply{err: errors.New("a script gave an unexpected answer")}
		}
	}
	return r
}

// A singleAttempt is a command that go-redis does not send again when its answer is lost.
// A Redis Cluster's redirects are still followed, since they say that nothing was run.
type singleAttempt struct{ *redis.Cmd }

func (singleAttempt) NoRetry() bool { return true }

// takeToken takes a token from the bucket under a key, if it has one. The gap between
// tokens is in microseconds. After an error, one token may be gone, but never more.
func (s *store) takeToken(ctx context.Context, key string, gap float64, burst int) (bool, error) {
	s.mu.Lock()
	client := s.admissions
	s.mu.Unlock()
	if client == nil {
		return false, redis.ErrClosed
	}
	run := func(command, script string) (bool, error) {
		const keyPosition = 3
		cmd := redis.NewCmd(ctx, command, script, 1, s.prefix+key, gap, burst)
		cmd.SetFirstKeyPos(keyPosition)
		if err := client.Process(ctx, singleAttempt{cmd}); err != nil {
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

func (s *store) replaceAdmissions(client redis.UniversalClient) {
	s.mu.Lock()
	old := s.admissions
	s.admissions = client
	s.mu.Unlock()
	if old != nil {
		_ = old.Close() // it is open
	}
}

func (s *store) close() {
	s.disconnect()
	s.replaceAdmissions(nil)
}

func (s *store) disconnect() {
	if s.client != nil {
		_ = s.client.Close() // it is open
		s.client = nil
	}
}
