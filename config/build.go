package config

import (
	"cmp"
	"fmt"
	"slices"
)

// MaxProxies is the most proxies in one configuration.
const MaxProxies = 10_000

// examples are the tables of holders, by their kind.
var examples = map[string]string{"proxy": "[proxy.web]", "link": "[link.wan]"}

// topGroups are the other tables at the top, and how to write each.
var topGroups = map[string]string{
	"admin":   `is a table: write [admin], and below it listen = "` + DefaultAdmin + `"`,
	"cluster": "is a table here: write [cluster] with redis and instances, and put cluster = true in a proxy or a link",
}

// A builder turns entries into a configuration, and collects what is wrong.
type builder struct {
	config Config
	errs   Errors
	folder folder

	index map[string]int // of each proxy and link, by path
	lines map[string]int // by path, of all that was given and of each one's first mention
	// layers hold the shaping entries, which are set last and in this order,
	// wherever they stand: a profile, keys for both directions, keys for one.
	layers [3][]entry
	// refused is the table whose entries are skipped, since it has had its error.
	refused path
}

// newBuilder returns a builder for which relative paths start at dir.
func newBuilder(dir string) *builder {
	return &builder{
		folder: folder{dir, make(map[string]loadedTrace)},
		index:  make(map[string]int),
		lines:  make(map[string]int),
	}
}

func (b *builder) addAll(entries []entry) {
	for _, e := range entries {
		if b.refused == nil || len(e.path) < len(b.refused) || !slices.Equal(e.path[:len(b.refused)], b.refused) {
			b.add(e)
		}
		if max(len(b.config.Proxies), len(b.config.Links)) > MaxProxies {
			break
		}
	}
	for _, e := range slices.Concat(b.layers[:]...) {
		b.shape(e)
	}
	b.sort()
}

func (b *builder) add(e entry) {
	if len(e.path) > 2 && examples[e.path[0]] != "" && e.path[2] == "rule" && !b.placeInRule(&e) {
		return
	}
	if first, given := b.lines[e.path.String()]; given && e.form != tableList {
		b.refuse(e, fmt.Sprintf("is given twice%s; keep one", unless(first == 0, fmt.Sprintf(": it is on line %d too", first))))
		return
	}
	b.lines[e.path.String()] = e.line

	kind := e.path[0]
	fix := fmt.Sprintf("give each %s a table with its name, like %s", kind, examples[kind])
	switch {
	case len(e.path) == 1 && topGroups[kind] != "":
		if e.form != table {
			b.refuse(e, topGroups[kind])
		}
	case examples[kind] == "":
		set(b, topKeys, &b.config, e, e.path)
	case len(e.path) <= 2 && e.form == tableList:
		b.refuse(e, "is a list of tables: "+fix)
	case len(e.path) <= 2 && e.form != table:
		b.refuse(e, "belongs to no "+kind+": "+fix)
	case len(e.path) >= 2:
		b.addToHolder(b.holder(e), e)
	}
}

// placeInRule numbers an entry as part of its holder's last rule, or starts one.
func (b *builder) placeInRule(e *entry) bool {
	h := b.holder(*e)
	if len(e.path) == 3 && e.form == tableList {
		*h.rules = append(*h.rules, Rule{Chance: 1})
	} else if len(e.path) == 3 || len(*h.rules) == 0 {
		b.refuse(*e, fmt.Sprintf(`is not a rule: start each with [[%s]], or give the flag pairs like "after=10s state=stall"`, e.path[:3]))
		return false
	}
	e.rule = len(*h.rules)
	e.path = slices.Concat(h.rulePath(e.rule-1), e.path[3:])
	return true
}

// name returns the key of an entry within its holder or rule.
func (e entry) name() path { return e.path[2+min(e.rule, 1):] }

// groups are the tables within a proxy, and how to write each.
var groups = map[string]string{
	"client_prefix": "needs a length for each IP version: write client_prefix = { ipv4 = 24, ipv6 = 56 }",
	"admit":         `is a table: write admit.limit = "100/s"`,
}

func (b *builder) addToHolder(h holder, e entry) {
	switch name := e.name(); {
	case len(name) == 0:
	case isDirection(name[0]):
		if len(name) > 1 {
			b.layers[2] = append(b.layers[2], e)
		} else if e.form != table {
			b.refuse(e, fmt.Sprintf(`holds shaping keys: write them like %s.rate = "10mbit"`, name[0]))
		}
	case find(h.shapingKeys(), name) != nil:
		b.layers[1] = append(b.layers[1], e)
	case h.proxy == nil && e.rule > 0:
		set(b, linkRuleKeys, &(*h.rules)[e.rule-1], e, name)
	case h.proxy == nil:
		set(b, linkOwnKeys, &b.config.Links[b.index[h.path.String()]], e, name)
	case name.String() == "profile" && e.form == scalar:
		b.layers[0] = append(b.layers[0], e)
	case e.rule > 0:
		set(b, ruleKeys, &h.proxy.Rules[e.rule-1], e, name)
	case groups[name.String()] != "":
		if e.form != table {
			b.refuse(e, groups[name.String()])
		}
	default:
		set(b, proxyKeys, h.proxy, e, name)
	}
	if name := e.name(); h.proxy != nil && e.rule == 0 && len(name) > 0 && name[0] == "admit" {
		h.proxy.admits = true
	}
}

func isDirection(word string) bool { return slices.Contains(directions[:], Direction(word)) }

// shape sets a shaping key or a profile in a holder, or adds it to a rule.
func (b *builder) shape(e entry) {
	h, changes := b.holder(e), b.changes(e)
	if e.rule > 0 {
		r := &(*h.rules)[e.rule-1]
		r.changes = append(r.changes, changes...)
		return
	}
	for _, c := range changes {
		c.apply(h.shaping(c.direction))
		if c.key == "profile" {
			h.proxy.profile = c.text
		}
	}
}

func (b *builder) changes(e entry) (changes []change) {
	h, name, which := b.holder(e), e.name(), directions[:]
	if isDirection(name[0]) {
		name, which = name[1:], []Direction{Direction(name[0])}
	} else if name[0] == "profile" {
		changes, err := h.proxy.profileChanges(e.text)
		if err != nil {
			b.refuse(e, quote(e.text)+" "+err.Error())
		}
		return changes
	}
	if _, both := b.lines[append(slices.Clip(e.path[:len(e.path)-1]), "rate").String()]; both && name[0] == "trace" {
		b.refuse(e, "stands in place of rate: keep one of them")
		return nil
	}
	if apply := parseEntry(b, h.shapingKeys(), e, name); apply != nil {
		for _, d := range which {
			changes = append(changes, change{d, name[0], e.text, apply})
		}
	}
	return changes
}

// holder returns the proxy or link that an entry is in, which is made on first
// mention. It is good until the next is made.
func (b *builder) holder(e entry) holder {
	c, at, isLink := &b.config, e.path[:2].String(), e.path[0] == "link"
	if _, known := b.index[at]; !known {
		b.lines[mention(e.path)] = e.line
		if isLink {
			b.index[at], c.Links = len(c.Links), append(c.Links, Link{Name: e.path[1]})
		} else {
			b.index[at], c.Proxies = len(c.Proxies), append(c.Proxies, Proxy{Name: e.path[1]})
		}
	}
	if isLink {
		return c.Links[b.index[at]].holder()
	}
	return c.Proxies[b.index[at]].holder()
}

// mention is where lines has a holder's first line, under what no path spells.
func mention(p path) string { return " " + p[:2].String() }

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
		apply, err := k.parse(value{e.text, e.items, &b.folder})
		if err == nil {
			return apply
		}
		b.refuse(e, err.Error())
	}
	return nil
}

func (b *builder) refuse(e entry, problem string) {
	b.errs = append(b.errs, &Error{Line: e.line, Key: e.path.String(), Problem: problem})
	b.refused = nil
	if e.form == table || e.form == tableList {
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
	b.readRedisVariable()
	broken, problems := len(b.errs) > 0, b.config.problems()
	if len(b.config.Proxies) == 0 {
		problems = []problem{{byAbsence: true, text: "there is no proxy: add a table like [proxy.web] with listen and upstream"}}
	}
	for _, p := range problems {
		at := b.locate(p.path)
		unsure := p.byProtocol && refused[path{"proxy", at[1], "protocol"}.String()]
		if refused[at.String()] || unsure || broken && p.byAbsence {
			continue
		}
		refused[at.String()] = true // one key for both directions is one problem
		b.errs = append(b.errs, &Error{Line: b.line(at), Key: at.String(), Problem: p.text})
	}
	// An admin table that asks for more than metrics has the API.
	a := &b.config.Admin
	if _, table := b.lines["admin"]; table && a.MetricsListen == "" || a.Token != "" {
		a.Listen = cmp.Or(a.Listen, DefaultAdmin)
	}
	b.sort()
	if b.errs != nil {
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
		return cmp.Or(b.lines[mention(p)], b.lines[p.String()], b.lines[p[:1].String()])
	}
	return b.lines[p.String()]
}

func (b *builder) sort() {
	slices.SortStableFunc(b.errs, func(x, y *Error) int { return cmp.Compare(x.Line, y.Line) })
}
