package cluster

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/property"
	"github.com/weir/weir/shaper"
)

func newStores(t *testing.T, url string, n int) (stores []*store) {
	t.Helper()
	for i := range n {
		s, err := newStore(url, "test", fmt.Sprint(i))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.close)
		stores = append(stores, s)
	}
	return stores
}

// mustRequest sends one request, and retries if it times out on a busy machine.
func mustRequest(t *testing.T, s *store, req request) reply {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if r := s.exchange(t.Context(), []request{req}, true); r.err == nil {
			return r
		} else if time.Now().After(deadline) {
			t.Fatal(r.err)
		}
	}
}

// maxMin computes max-min fair shares by progressive filling, one unit at a time.
func maxMin(limit shaper.Rate, needs []shaper.Rate) []shaper.Rate {
	shares := make([]shaper.Rate, len(needs))
	for limit > 0 && !slices.Equal(shares, needs) {
		for i := range needs {
			if shares[i] < needs[i] && limit > 0 {
				shares[i], limit = shares[i]+1, limit-1
			}
		}
	}
	return shares
}

func TestSharesNeverExceedTheLimitAndEndUpMaxMinFair(t *testing.T) {
	stores, key := newStores(t, "redis://"+startRedis(t).address, 4), 0
	property.Check(t, func(r *rapid.T) {
		const limit = 1000
		key++
		needs, held, start := make([]shaper.Rate, len(stores)), make([]shaper.Rate, len(stores)), time.Now()
		renew := func(i int, replyArrives bool) {
			g := mustRequest(t, stores[i], request{key: fmt.Sprint(key), limit: limit, need: needs[i], held: held[i]}).grants[0]
			if time.Since(start) > leaseTime {
				r.Skip("the machine was so slow that leases may have run out")
			} else if replyArrives {
				held[i] = g.share
			}
			if sum := held[0] + held[1] + held[2] + held[3]; sum > limit+0.01 {
				r.Fatalf("the instances hold %v", held)
			}
		}
		for range 20 {
			i := rapid.IntRange(0, 3).Draw(r, "instance")
			needs[i] = rapid.SampledFrom([]shaper.Rate{0, 50, 240, 400, limit, limit}).Draw(r, "need")
			renew(i, rapid.IntRange(0, 4).Draw(r, "delivery") > 0)
		}
		for i := range 4 * len(stores) {
			renew(i%len(stores), true)
		}
		for i, want := range maxMin(limit, needs) {
			if math.Abs(float64(held[i]-want)) > 1 {
				r.Fatalf("for needs of %v the instances hold %v", needs, held)
			}
		}
	})
}

func TestKeysHaveAVersionAndExpire(t *testing.T) {
	s := newStores(t, "redis://"+startRedis(t).address, 1)[0]
	mustRequest(t, s, request{key: "proxy:a:up", limit: 1, need: 1})
	if _, err := s.takeToken(t.Context(), "proxy:a:admit:", 500_000, 1); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		keys, err := s.client.Keys(t.Context(), "*").Result()
		if err != nil || time.Now().After(deadline) || slices.ContainsFunc(keys, func(k string) bool { return !strings.HasPrefix(k, "weir:1:test:") }) {
			t.Fatalf("there are %q: %v", keys, err)
		} else if len(keys) == 0 {
			return
		}
	}
}
