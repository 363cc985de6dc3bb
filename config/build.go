package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir/weir/shaper"
)

// MaxProxies is the most proxies in one configuration.
const MaxProxies = 10_000

// A builder turns entries into a configuration, and collects what is wrong.
type builder struct {
	config Config
	errs   Errors
	traces traceFolder

	proxies map[string]int // index by name
	lines   map[string]int // by path, of all that was given and of each proxy's first mention
	// layers hold the shaping entries, which are set last and in this order,
	// wherever they stand: a profile, keys for both directions, keys for one.
	layers [3][]entry
	// refused is the table whose entries are skipped, since it has had its error.
	refused path
}

// newBuilder returns a builder for which relative paths start at dir.
func newBuilder(dir string) *builder {
	return &builder{
		config:  Config{Drain: DefaultDrain},
		traces:  traceFolder{dir, make(map[string]*shaper.Trace)},
		proxies: make(map[string]int),
		lines:   make(map[string]int),
	}
}

func (b *builder) addAll(entries []entry) {
	for _, e := range entries {
		if b.refused == nil || len(e.path) < len(b.refused) || !slices.Equal(e.path[:len(b.refused)], b.refused) {
			b.add(e)
		}
		if len(b.config.Proxies) > MaxProxies {
			break
		}
	}
	for _, e := range slices.Concat(b.layers[:]...) {
		b.shape(e)
	}
	b.sort()
}

func (b *builder) add(e entry) {
	if len(e.path) > 2 && e.path[0] == "proxy" && e.path[2] == "rule" && !b.placeInRule(&e) {
		return
	}
	if first, given := b.lines[e.path.String()]; given && e.form != tableList {
		b.refuse(e, fmt.Sprintf("is given twice%s; keep one", unless(first == 0, fmt.Sprintf(": it is on line %d too", first))))
		return
	}
	b.lines[e.path.String()] = e.line

	switch {
	case e.path[0] != "proxy":
		set(b, topKeys, &b.config, e, e.path)
	case len(e.path) <= 2 && e.form == tableList:
		b.refuse(e, "is a list of tables: give each proxy a table with its name, like [proxy.web]")
	case len(e.path) <= 2 && e.form != table:
		b.refuse(e, "belongs to no proxy: give each proxy a table with its name, like [proxy.web]")
	case len(e.path) >= 2:
		b.addToProxy(b.proxy(e), e)
	}
}

// placeInRule numbers an entry as part of its proxy's last rule, or starts one.
func (b *builder) placeInRule(e *entry) bool {
	p := b.proxy(*e)
	if len(e.path) == 3 && e.form == tableList {
		p.Rules = append(p.Rules, Rule{Chance: 1})
	} else if len(e.path) == 3 || len(p.Rules) == 0 {
		b.refuse(*e, fmt.Sprintf(`is not a rule: start each with [[%s]], or give the flag pairs like "after=10s state=stall"`, e.path[:3]))
		return false
	}
	e.rule = len(p.Rules)
	e.path = slices.Concat(rulePath(p, e.rule-1), e.path[3:])
	return true
}

func rulePath(p *Proxy, i int) path { return path{"proxy", p.Name, fmt.Sprintf("rule[%d]", i+1)} }

// name returns the key of an entry within its proxy or rule.
func (e entry) name() path { return e.path[2+min(e.rule, 1):] }

func (b *builder) addToProxy(p *Proxy, e entry) {
	switch name := e.name(); {
	case len(name) == 0:
	case isDirection(name[0]):
		if len(name) > 1 {
			b.layers[2] = append(b.layers[2], e)
		} else if e.form != table {
			b.refuse(e, fmt.Sprintf(`holds shaping keys: write them like %s.rate = "10mbit"`, name[0]))
		}
	case name.String() == "profile" && e.form == scalar:
		b.layers[0] = append(b.layers[0], e)
	case find(shapingKeys, name) != nil:
		b.layers[1] = append(b.layers[1], e)
	case e.rule > 0:
		set(b, ruleKeys, &p.Rules[e.rule-1], e, name)
	case name.String() == "client_prefix":
		if e.form != table {
			b.refuse(e, "needs a length for each IP version: write client_prefix = { ipv4 = 24, ipv6 = 56 }")
		}
	default:
		set(b, proxyKeys, p, e, name)
	}
}

func isDirection(word string) bool { return slices.Contains(directions[:], Direction(word)) }

// shape sets a shaping key or a profile in a proxy, or adds it to a rule.
func (b *builder) shape(e entry) {
	p, changes := b.proxy(e), b.changes(e)
	if e.rule > 0 {
		p.Rules[e.rule-1].changes = append(p.Rules[e.rule-1].changes, changes...)
		return
	}
	for _, c := range changes {
		if c.apply(p.Shaping(c.direction)); c.key == "profile" {
			p.profile = c.text
		}
	}
}

func (b *builder) changes(e entry) (changes []change) {
	name, which := e.name(), directions[:]
	if isDirection(name[0]) {
		name, which = name[1:], []Direction{Direction(name[0])}
	} else if name[0] == "profile" {
		changes, err := b.proxy(e).profileChanges(e.text)
		if err != nil {
			b.refuse(e, quote(e.text)+" "+err.Error())
		}
		return changes
	}
	if _, both := b.lines[append(slices.Clip(e.path[:len(e.path)-1]), "rate").String()]; both && name[0] == "trace" {
		b.refuse(e, "stands in place of rate: keep one of them")
		return nil
	}
	if apply := parseEntry(b, shapingKeys, e, name); apply != nil {
		for _, d := range which {
			changes = append(changes, change{d, name[0], e.text, apply})
		}
	}
	return changes
}

// proxy returns the proxy that an entry is in, which is made on first mention.
func (b *builder) proxy(e entry) *Proxy {
	i, ok := b.proxies[e.path[1]]
	if !ok {
		i = len(b.config.Proxies)
		b.proxies[e.path[1]] = i
		b.config.Proxies = append(b.config.Proxies, Proxy{Name: e.path[1]})
		b.lines[mention(e.path)] = e.line
	}
	return &b.config.Proxies[i]
}

// mention is where lines has a proxy's first line, under what no path spells.
func mention(p path) string { return " " + p[1] }

func find[T any](keys []key[T], name path) *key[T] {
	dotted := name.String()
	if i := slices.IndexFunc(keys, func(k key[T]) bool { return k.name == dotted }); i >= 0 {
		return &keys[i]
	}
	return nil
}

func set[T any](b *builder, keys []key[T], to *T, e entry, name path) {
	if apply := parseEntry(b, keys, e, name); apply != nil {
		apply(to)
	}
}

// parseEntry returns what an entry does by the key of that name, or refuses it.
func parseEntry[T any](b *builder, keys []key[T], e entry, name path) func(*T) {
	k := find(keys, name)
	switch {
	case k == nil && len(b.errs) >= maxShown:
		b.refuse(e, "unknown key") // finding a fix is slow, and nobody would see it
	case k == nil:
		b.refuse(e, "unknown key: "+fixFor(e, name))
	case e.form != scalar && (e.form != list || !takesList(k.name)):
		b.refuse(e, "takes one value, not a list or a table")
	default:
		apply, err := k.parse(value{e.text, e.items, &b.traces})
		if err == nil {
			return apply
		}
		b.refuse(e, err.Error())
	}
	return nil
}

func (b *builder) refuse(e entry, problem string) {
	b.errs = append(b.errs, &Error{Line: e.line, Key: e.path.String(), Problem: problem})
	if b.refused = nil; e.form == table || e.form == tableList {
		b.refused = e.path
	}
}

// finish adds the problems that span keys, each at its line.
func (b *builder) finish() (Config, Errors) {
	// A key that was refused would also seem to be missing, and so would all keys
	// of its rule. A proxy with a refused protocol would seem to contradict it.
	refused := make(map[string]bool)
	for _, e := range b.errs {
		refused[e.Key] = true
	}
	broken := len(b.errs) > 0
	for _, p := range b.config.problems() {
		at := b.locate(p.path)
		unsure := p.byProtocol && refused[path{"proxy", at[1], "protocol"}.String()]
		if refused[at.String()] || unsure || broken && p.byAbsence {
			continue
		}
		refused[at.String()] = true // one key for both directions is one problem
		b.errs = append(b.errs, &Error{Line: b.line(at), Key: at.String(), Problem: p.text})
	}
	if b.sort(); b.errs != nil {
		return Config{}, b.errs
	}
	return b.config, nil
}

// locate returns the key that set a direction's value, which may be for both.
func (b *builder) locate(p path) path {
	if _, given := b.lines[p.String()]; !given && len(p) >= 4 && isDirection(p[len(p)-2]) {
		return slices.Delete(slices.Clone(p), len(p)-2, len(p)-1)
	}
	return p
}

// line returns the line of a key, or else of the table that lacks it.
func (b *builder) line(p path) int {
	for ; len(p) > 2; p = p[:len(p)-1] {
		if line, given := b.lines[p.String()]; given {
			return line
		}
	}
	if len(p) == 2 {
		return b.lines[mention(p)]
	}
	return 0
}

func (b *builder) sort() {
	slices.SortStableFunc(b.errs, func(x, y *Error) int { return cmp.Compare(x.Line, y.Line) })
}
