package listener

import (
	"container/list"
	"time"

	"github.com/weir/weir/shaper"
)

// A room is the connections and flows under one cap: a listener's or a
// client's. The host's lock guards it.
type room struct {
	seated int
	// Its flows, longest idle first. A brief one has had one exchange at most.
	brief, lasting list.List
}

// A tenant is the room of one client of a listener, while that has a seat.
type tenant struct {
	room
	id shaper.Client
}

func (r *room) flows(lasting bool) *list.List {
	if lasting {
		return &r.lasting
	}
	return &r.brief
}

// oldest returns the flow that was used longest ago, or nil.
func (r *room) oldest() *flow {
	brief, lasting := flowAt(r.brief.Front()), flowAt(r.lasting.Front())
	if brief == nil || lasting != nil && lasting.used.Before(brief.used) {
		return lasting
	}
	return brief
}

func (r *room) oldestBrief() *flow { return flowAt(r.brief.Front()) }

func flowAt(e *list.Element) *flow {
	if e == nil {
		return nil
	}
	f, _ := e.Value.(*flow)
	return f
}

// longestSearch keeps a flood of newcomers cheap.
const longestSearch = 64

// longestIdle returns the first flow that next gives which holds no data, or nil.
func longestIdle(next func() *flow) *flow {
	for range longestSearch {
		f := next()
		if f == nil || !f.busy() {
			return f
		}
		f.touch()
	}
	return nil
}

// spentAfter is how long after its answer an exchange is taken to be over.
const spentAfter = 2 * time.Second

// spare returns a brief flow that is spent, or whose client has others, or nil.
// Ending it displaces nobody, and DNS leaves plenty.
func (r *room) spare() *flow {
	if f := r.oldestBrief(); f != nil && f.answered.Load() && time.Since(f.used) >= spentAfter && !f.busy() {
		return f
	}
	e := r.brief.Front()
	for range min(r.brief.Len(), longestSearch) {
		if f := flowAt(e); f.seat.tenant.seated > 1 && !f.busy() {
			return f
		}
		e = e.Next()
	}
	return nil
}
