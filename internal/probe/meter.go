package probe

import (
	"io"
	"math"
	"slices"
	"sync"
	"time"
)

// A Meter records when bytes arrive. The zero value is ready to use. A Meter is safe for concurrent
// use.
type Meter struct {
	mu      sync.Mutex
	total   int64
	samples []sample // At most one for each millisecond, taken at its last arrival.
}

type sample struct {
	at    time.Time
	total int64
}

// Add records the arrival of n bytes.
func (m *Meter) Add(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total += int64(n)
	now := time.Now()
	if last := len(m.samples) - 1; last >= 0 && m.samples[last].at.UnixMilli() == now.UnixMilli() {
		m.samples = m.samples[:last]
	}
	m.samples = append(m.samples, sample{now, m.total})
}

// Write records the arrival of len(p) bytes. It never fails.
func (m *Meter) Write(p []byte) (int, error) {
	m.Add(len(p))
	return len(p), nil
}

// Drain reads r and records the arrivals until a read fails. It returns that error, even if it is
// io.EOF.
func (m *Meter) Drain(r io.Reader) error {
	buf := make([]byte, 16<<10)
	for {
		n, err := r.Read(buf)
		if n > 0 {
			m.Add(n)
		}
		if err != nil {
			return err
		}
		if n == len(buf) && n < len(zeros) { // Grow the buffer only for a stream that fills it.
			buf = make([]byte, 2*n)
		}
	}
}

// Total returns the number of bytes recorded so far.
func (m *Meter) Total() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total
}

// Rate returns the rate in bytes per second between two times, as the least-squares slope of the
// running total. Dividing bytes by time would be less exact, because the result would depend on where
// the two times fall between arrivals. Rate returns zero if there are fewer than two samples.
func (m *Meter) Rate(from, to time.Time) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	samples := m.samples[m.before(from):m.before(to)]
	if len(samples) < 2 {
		return 0
	}
	var sumX, sumY, sumXX, sumXY float64
	for _, s := range samples {
		x, y := s.at.Sub(from).Seconds(), float64(s.total-samples[0].total)
		sumX, sumY, sumXX, sumXY = sumX+x, sumY+y, sumXX+x*x, sumXY+x*y
	}
	n := float64(len(samples))
	return (n*sumXY - sumX*sumY) / (n*sumXX - sumX*sumX)
}

// Ripple measures how uneven the traffic was between two times. It divides that period into windows,
// and returns the coefficient of variation (standard deviation over mean) of the bytes per window.
func (m *Meter) Ripple(from, to time.Time, window time.Duration) float64 {
	var n, sum, squares float64
	for start := from; !start.Add(window).After(to); start = start.Add(window) {
		bytes := float64(m.Bytes(start, start.Add(window)))
		n, sum, squares = n+1, sum+bytes, squares+bytes*bytes
	}
	mean := sum / n
	return math.Sqrt(max(0, squares/n-mean*mean)) / mean
}

// Bytes returns the number of bytes that arrived between two times.
func (m *Meter) Bytes(from, to time.Time) int64 { return m.totalAt(to) - m.totalAt(from) }

func (m *Meter) totalAt(t time.Time) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := m.before(t); i > 0 {
		return m.samples[i-1].total
	}
	return 0
}

// before returns the number of samples before t. m.mu must be held.
func (m *Meter) before(t time.Time) int {
	i, _ := slices.BinarySearchFunc(m.samples, t, func(s sample, t time.Time) int { return s.at.Compare(t) })
	return i
}
