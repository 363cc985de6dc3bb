package listener

import (
	"cmp"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/shaper/fault"
)

// refresh follows the policy's present terms.
func (r *relay) refresh() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.follow()
	}
}

func (r *relay) follow() {
	id, terms := r.listener.config().Policy.Terms(r.caller)
	// A stream with a hole in it must not resume.
	holed := func(d *direction, c *Course) bool {
		return d.eaten && c.Faults.State < fault.Blackhole || d.triggers.lapse(c.Faults.Cuts)
	}
	if terms.resets() || holed(&r.up, &terms.Up) || holed(&r.down, &terms.Down) {
		r.listener.counters.cut.Add(1)
		r.terms = cmp.Or(terms, r.terms)
		r.close(outage)
		return
	}
	if r.cut == "" && (terms != r.terms || id != r.id) {
		r.terms, r.id = terms, id
		r.up.follow(id, &terms.Up, r)
		r.down.follow(id, &terms.Down, r)
		r.step()
	}
}

// cutIfDue begins to end the connection, if d has had all that a cut allows.
// Whatever d has passed on still arrives.
func (r *relay) cutIfDue(d *direction, now instant) bool {
	cut := d.struck(now)
	if cut == nil {
		return false
	}
	r.listener.counters.cut.Add(1)
	end := broken
	if r.cut = cutByReset; cut.Cleanly && (r.alwaysCloses() || r.up.whole() && r.down.whole()) {
		end, r.cut = complete, cutByClose
	}
	for _, each := range [...]*direction{&r.up, &r.down} {
		each.release()
		each.end, each.endAt, each.triggers = end, now, nil
		if each.state == flowing && end == broken && each != d {
			each.finish(broken)
		}
	}
	return true
}

func (r *relay) alwaysCloses() bool { return r.terms != nil && r.terms.alwaysCloses() }

// whole reports whether nothing has been lost from the direction's stream.
func (d *direction) whole() bool { return !d.eaten && d.src.Fault() != sock.Aborted && !d.plain.Cut() }
