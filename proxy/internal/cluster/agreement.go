package cluster

import (
	"sync"

	"github.com/weir/weir/shaper"
)

// An agreement finds the lowest value that any instance has for a setting. To the
// member it is a bucket with that limit, which needs nothing.
type agreement struct {
	tenancy tenancy // the member's

	mu          sync.Mutex
	own, lowest shaper.Rate
}

// agreeOn returns the agreement that all instances know by a name. The caller must end it.
func (m *Member) agreeOn(name string, own float64) *agreement {
	// As Redis returns it, so that all instances have the very same number.
	value := shaper.Rate(encode(shaper.Rate(own))) / precision
	a := &agreement{own: shaper.Rate(own), lowest: value}
	a.tenancy = tenancy{bucket: a, name: name, key: name, whole: true, agreement: true}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joined = append(m.joined, &a.tenancy)
	return a
}

func (a *agreement) Use() shaper.Use {
	a.mu.Lock()
	defer a.mu.Unlock()
	return shaper.Use{Limit: a.own, Rate: a.own}
}

// Set has no use for a share, but is the moment at which the tenancy may be read.
func (a *agreement) Set(_, _ shaper.Rate, _ bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if lowest := a.tenancy.granted.lowest; lowest > 0 {
		a.lowest = lowest
	}
}

func (a *agreement) End() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.own = 0
}

func (a *agreement) value() float64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return float64(a.lowest)
}
