package cluster

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"net/url"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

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

// CheckURL returns what is wrong with a URL, without showing it.
func CheckURL(address string) error {
	_, err := newDialer(address)
	return err
}

// A dialer returns a client that has not connected yet. Its calls end with their
// contexts, and are never tried again.
type dialer func() redis.UniversalClient

func newDialer(address string) (dialer, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" {
		return nil, errors.New(`is not a URL like "redis://127.0.0.1:6379/0" or "rediss://user:password@host"; in a password, write / ? # and % as %2F %3F %23 and %25`)
	}
	const connections = 32
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	if u.Query().Has("addr") {
		options, err := redis.ParseClusterURL(address)
		return func() redis.UniversalClient {
			o := *options
			o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, quiet
			o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = -1, 1, true
			o.PoolSize = cmp.Or(o.PoolSize, connections)
			return redis.NewClusterClient(&o)
		}, badOptions(err)
	}
	options, err := redis.ParseURL(address)
	return func() redis.UniversalClient {
		o := *options
		o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, quiet
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = -1, 1, true
		o.PoolSize = cmp.Or(o.PoolSize, connections)
		return redis.NewClient(&o)
	}, badOptions(err)
}

// badOptions hides the library's error, which may quote a part of the password.
func badOptions(err error) error {
	if err == nil {
		return nil
	}
	return errors.New("has a path that is no database number, or an unknown option; in a password, write / and ? as %2F and %3F")
}

// A store is a cluster's keys in Redis, as one instance uses them. One goroutine at
// a time may call it.
type store struct {
	dial   dialer
	prefix string
	id     string
	client redis.UniversalClient // nil until it has the scripts, and after a failure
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
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	s.client = s.dial()
	if err := leaseScript.Load(ctx, s.client).Err(); err != nil {
		return err
	}
	return rollScript.Load(ctx, s.client).Err()
}

// exchange keeps the instance on the roll, or takes it off, and sends asks, in one batch.
func (s *store) exchange(ctx context.Context, asks []ask, stays bool) (r reply) {
	defer func() {
		if r.err != nil {
			s.close() // a new client knows no back-off, and no reply that is still on its way
		}
	}()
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

func (s *store) close() {
	if s.client != nil {
		_ = s.client.Close() // it is open
		s.client = nil
	}
}
