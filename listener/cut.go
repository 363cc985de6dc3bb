package listener

import (
	"cmp"

	"github.com/weir/weir/internal/buffer"
	"github.com/weir/weir/shaper"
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
	id, terms := r.listener.config().Policy.Resolve(r.caller)
	// A stream with a hole in it must not resume.
	holed := func(d *direction, c *DirectionPolicy) bool {
		return d.eaten && c.Faults.State < fault.Blackhole || d.triggers.lapse(c.Faults.Cuts)
	}
	if terms.resets() || holed(&r.up, &terms.Up) || holed(&r.down, &terms.Down) {
		r.listener.counters.cut.Add(1)
		r.terms = cmp.Or(terms, r.terms)
		if r.up.triggers.resetting() || r.down.triggers.resetting() {
			r.close(cutByReset)
		} else {
			r.close(outage)
		}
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
	switch {
	case cut == nil:
		return false
	case r.cut != "": // it is the other direction, and has had its last bytes
		d.cutOff(complete, now)
		return true
	}
	r.listener.counters.cut.Add(1)
	other := &r.up
	if d == other {
		other = &r.down
	}
	switch {
	case cut.Cleanly && r.alwaysCloses():
		r.cut = cutByClose
		d.cutOff(complete, now)
		other.windDown(now)
	case cut.Cleanly && d.whole() && other.whole():
		r.cut = cutByClose
		d.cutOff(complete, now)
		other.cutOff(complete, now)
	default:
		r.cut = cutByReset
		d.cutOff(broken, now)
		other.cutOff(broken, now)
		if other.state == flowing {
			other.finish(broken)
		}
	}
	return true
}

// cutOff drops what a direction holds, and has it end.
func (d *direction) cutOff(end state, now instant) {
	d.release()
	d.end, d.endAt, d.triggers = end, now, nil
	if end == complete {
		d.endAt += d.course.Faults.CloseDelay
	}
}

// windDown has a direction close after its line, and one buffer of what has arrived.
func (d *direction) windDown(now instant) {
	if d.state != flowing || d.course.Faults.State != fault.Open {
		d.cutOff(complete, now)
		return
	}
	pending, _ := d.src.Pending()
	last := fault.Cut{After: shaper.Bytes(int64(min(d.ahead.size+pending, buffer.DefaultSize)))}
	if first := d.triggers.firstOffset(); first-d.taken < last.After.N {
		last.After.N = first - d.taken
	}
	d.triggers = triggers{{Cut: last, from: d.taken}}
}

func (r *relay) alwaysCloses() bool { return r.terms != nil && r.terms.alwaysCloses() }

// whole reports whether nothing has been lost from the direction's stream.
func (d *direction) whole() bool { return !d.eaten && !d.src.Failure().Truncated() }
