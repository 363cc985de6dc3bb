package admit

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

var algorithms = []string{"token-bucket", "leaky-bucket", "fixed-window", "sliding-log", "sliding-counter"}

// model is a slow but obviously correct reference for each algorithm. past holds the start
// times of all the client's admitted requests.
func model(s Settings, past []time.Duration, now time.Duration) (starts time.Duration, ok bool) {
	within := func(from, to time.Duration) (n int) {
		for _, at := range past {
			if at >= from && at < to {
				n++
			}
		}
		return n
	}
	const forever = time.Duration(1 << 62)
	start := now / s.Per * s.Per
	switch s.Algorithm {
	case TokenBucket: // No interval may hold more requests than the burst and the rate allow.
		return now, !slices.ContainsFunc(past, func(from time.Duration) bool {
			return time.Duration(within(from, forever)+1-s.Burst)*s.Per > (now-from)*time.Duration(s.Count)
		})
	case LeakyBucket:
		if len(past) == 0 {
			return now, true
		}
		return max(now, past[len(past)-1]+s.Per/time.Duration(s.Count)), within(now+1, forever) < s.Burst
	case FixedWindow:
		return now, within(start, forever) < s.Count
	case SlidingLog:
		return now, within(now-s.Per+1, forever) < s.Count
	default:
		return now, time.Duration(within(start-s.Per, start))*(start+s.Per-now) < time.Duration(s.Count-within(start, forever))*s.Per
	}
}

func TestEachAlgorithmDecidesAsItsModel(t *testing.T) {
	for algorithm, name := range algorithms {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			// Powers of two keep the token bucket's floating point exact.
			s := Settings{
				Algorithm: Algorithm(algorithm), Count: 1 << rapid.IntRange(0, 3).Draw(t, "count"),
				Per: time.Second << rapid.IntRange(0, 2).Draw(t, "per"), Burst: rapid.IntRange(1, 9).Draw(t, "burst"),
			}
			rapid.SyncTest(t, func(t *rapid.T) {
				l, start, past := New[int](s), time.Now(), make(map[int][]time.Duration)
				for range 200 {
					time.Sleep(time.Second / 64 * rapid.SampledFrom([]time.Duration{0, 0, 0, 0, 1, 1, 2, 8, 16, 64, 300}).Draw(t, "pause"))
					client, now := rapid.IntRange(0, 3).Draw(t, "client"), time.Since(start)
					starts, want := model(s, past[client], now)
					wait, ok := l.Admit(client)
					if ok != want || ok && wait != starts-now {
						t.Fatalf("at %v after %v: %t with a wait of %v, want %t and %v", now, past[client], ok, wait, want, starts-now)
					}
					if ok {
						past[client] = append(past[client], starts)
					}
				}
			})
		}))
	}
}

// docs/bandwidth.md shows the results of this test as a table.
func TestTheSameBurstsUnderEachAlgorithm(t *testing.T) {
	for algorithm, want := range [][]int{{10, 2, 5}, {11, 2, 5}, {10, 10, 0}, {10, 0, 0}, {10, 1, 5}} {
		synctest.Test(t, func(t *testing.T) {
			l := New[int](Settings{Algorithm: Algorithm(algorithm), Count: 10, Per: time.Second})
			got := make([]int, 3)
			for i, pause := range []time.Duration{900, 200, 500} {
				time.Sleep(pause * time.Millisecond)
				got[i] = admitted(l, 20, func(int) int { return 0 })
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s admitted %v, want %v", algorithms[algorithm], got, want)
			}
		})
	}
}

func tableSize(l *Limiter[int]) (n int) {
	for i := range l.shards {
		n += len(l.shards[i].meters.Entries)
	}
	return n
}

// admitted makes a number of requests, and returns how many were admitted.
func admitted(l *Limiter[int], requests int, client func(request int) int) (n int) {
	for i := range requests {
		if _, ok := l.Admit(client(i)); ok {
			n++
		}
	}
	return n
}

func TestIdleClientsAreForgotten(t *testing.T) {
	for algorithm, name := range algorithms {
		synctest.Test(t, func(t *testing.T) {
			l := New[int](Settings{Algorithm: Algorithm(algorithm), Count: 5, Per: time.Second, MaxClients: 1000})
			admitted(l, 500, func(i int) int { return i })
			time.Sleep(2 * time.Second)
			l.Admit(-1)
			if tableSize(l) != 1 {
				t.Errorf("%s keeps %d clients", name, tableSize(l))
			}
		})
	}
}

func TestAFloodSharesTheOverflowBucketAndEvictsAlmostNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const capacity, count, spent, late = 1 << 14, 5, -1, -2
		l := New[int](Settings{Count: count, Per: time.Hour, MaxClients: capacity})
		admitted(l, count, func(int) int { return spent })
		// The margin of 30 allows for the Bloom filter's false positives.
		if n := admitted(l, 300_000, func(i int) int { return i }); n < capacity || n > capacity+count+30 || tableSize(l) != capacity {
			t.Errorf("%d of the flood were admitted, and %d are kept; the table has space for %d", n, tableSize(l), capacity)
		}
		if n := admitted(l, 2*count, func(int) int { return late }); n != count {
			t.Errorf("a new client that retries got %d, want %d", n, count)
		}
	})
}

func TestConcurrentCallersGetTheLimitBetweenThem(t *testing.T) {
	for algorithm, name := range algorithms {
		l := New[int](Settings{Algorithm: Algorithm(algorithm), Count: 100, Per: 1000 * time.Hour})
		var total atomic.Int64
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { total.Add(int64(admitted(l, 1000, func(i int) int { return i % 10 }))) })
		}
		callers.Wait()
		want := int64(1000)
		if Algorithm(algorithm) == LeakyBucket {
			want += 10 // Each client's first request starts at once, and does not count as waiting.
		}
		if total.Load() != want {
			t.Errorf("%s admitted %d, want %d", name, total.Load(), want)
		}
	}
}

func TestAKnownClientCostsNoAllocation(t *testing.T) {
	for algorithm, name := range algorithms {
		l, client := New[netip.Addr](Settings{Algorithm: Algorithm(algorithm), Count: 1, Per: time.Microsecond}), netip.IPv6Loopback()
		if n := testing.AllocsPerRun(1000, func() { l.Admit(client) }); n != 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func BenchmarkAdmit(b *testing.B) {
	for algorithm, name := range algorithms {
		for _, clients := range []int{1, 1 << 10, 1 << 15} {
			b.Run(fmt.Sprint(name, "/", clients), func(b *testing.B) {
				l := New[netip.Addr](Settings{Algorithm: Algorithm(algorithm), Count: 10, Per: time.Minute})
				addrs := make([]netip.Addr, clients)
				for i := range addrs {
					addrs[i] = netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})
					l.Admit(addrs[i])
				}
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					l.Admit(addrs[i&(clients-1)])
				}
			})
		}
	}
}
