package config

import (
	"cmp"
	"fmt"
	"slices"
)

// sectionExamples has an example header for each kind of section.
var sectionExamples = map[string]string{"proxy": "[proxy.web]", "link": "[link.wan]"}

// topTables and proxyTables name the tables that only group keys. Each text is the error
// for a value that is given in place of the table.
var (
	topTables = map[string]string{
		"admin":   `is a table: write [admin], and below it listen = "` + DefaultAdmin + `"`,
		"cluster": "is a table here: write [cluster] with redis and instances, and put cluster = true in a proxy or a link",
	}
	proxyTables = map[string]string{
		"client_prefix": "needs a length for each IP version: write client_prefix = { ipv4 = 24, ipv6 = 56 }",
		"admit":         `is a table: write admit.limit = "100/s"`,
	}
)

// A builder turns entries into a configuration, and collects the errors.
type builder struct {
	config Config
	errs   Errors
	dir    baseDir

	sections map[string]sectionPosition // Keyed by the section's path.
	lines    map[string]int             // The line of each entry so far, keyed by its path.
	// Shaping entries are applied last and in this order, wherever they are in the
	// input, so that the more specific entry wins.
	profiles, bothDirections, oneDirection []entry
	// refusedTable is the path of a table that has just been refused. Its entries are
	// skipped, so that one mistake causes one error.
	refusedTable path
}

type sectionPosition struct {
	index int // In Config.Proxies or Config.Links.
	line  int // The first line that mentions the section.
}

// newBuilder returns a builder for which relative paths start at dir.
func newBuilder(dir string) *builder {
	return &builder{
		dir:      baseDir{dir, make(map[string]loadedTrace)},
		sections: make(map[string]sectionPosition),
		lines:    make(map[string]int),
	}
}

func (b *builder) addAll(entries []entry) {
	for _, e := range entries {
		if b.refusedTable == nil || !e.path.hasPrefix(b.refusedTable) {
			b.add(e)
		}
		if max(len(b.config.Proxies), len(b.config.Links)) > MaxProxies {
			break // Validation reports this.
		}
	}
	for _, e := range slices.Concat(b.profiles, b.bothDirections, b.oneDirection) {
		b.addShaping(e)
	}
	b.errs.sortByLine()
}

func (b *builder) add(e entry) {
	top := e.path[0]
	example, inSection := sectionExamples[top]
	if inSection && len(e.path) > 2 && e.path[2] == "rule" && !b.assignToRule(&e) {
		return
	}
	if first, given := b.lines[e.path.String()]; given && e.kind != tableList {
		b.refuse(e, fmt.Sprintf("is given twice%s; keep one", textIf(first > 0, fmt.Sprintf(": it is on line %d too", first))))
		return
	}
	b.lines[e.path.String()] = e.line

	fix := fmt.Sprintf("give each %s a table with its name, like %s", top, example)
	switch {
	case len(e.path) == 1 && topTables[top] != "":
		b.requireTable(e, topTables[top])
	case !inSection:
		setKey(b, topKeys, &b.config, e, e.path)
	case len(e.path) <= 2 && e.kind == tableList:
		b.refuse(e, "is a list of tables: "+fix)
	case len(e.path) <= 2 && e.kind != table:
		b.refuse(e, "belongs to no "+top+": "+fix)
	case len(e.path) >= 2:
		b.addToSection(b.section(e), e)
	}
}

// assignToRule numbers an entry below "rule" as part of its section's last rule. A
// [[rule]] header first starts a new rule. The result is false if the entry was refused.
func (b *builder) assignToRule(e *entry) bool {
	s := b.section(*e)
	if len(e.path) == 3 && e.kind == tableList {
		*s.rules = append(*s.rules, Rule{Chance: 1})
	} else if len(e.path) == 3 || len(*s.rules) == 0 {
		b.refuse(*e, fmt.Sprintf(`is not a rule: start each rule with [[%s]], or give the flag pairs like "after=10s state=stall"`, e.path[:3]))
		return false
	}
	e.rule = len(*s.rules)
	e.path = slices.Concat(s.path(), path{rulePart(e.rule - 1)}, e.path[3:])
	return true
}

func (b *builder) addToSection(s section, e entry) {
	name, inRule := e.name(), e.rule > 0
	if len(name) == 0 {
		return // The entry is the header of the section or the rule.
	}
	if s.proxy != nil && !inRule && name[0] == "admit" {
		s.proxy.hasAdmitKey = true
	}
	switch dotted := name.String(); {
	case isDirection(name[0]) && len(name) == 1:
		b.requireTable(e, fmt.Sprintf(`holds shaping keys: write them like %s.rate = "10mbit"`, dotted))
	case isDirection(name[0]):
		b.oneDirection = append(b.oneDirection, e)
	case s.shapingKeys().find(dotted) != nil:
		b.bothDirections = append(b.bothDirections, e)
	case s.link != nil && inRule:
		setKey(b, linkRuleKeys, &s.link.Rules[e.rule-1], e, name)
	case s.link != nil:
		setKey(b, linkKeys, s.link, e, name)
	case dotted == profileKey.name && e.kind == scalar:
		b.profiles = append(b.profiles, e)
	case inRule:
		setKey(b, ruleKeys, &s.proxy.Rules[e.rule-1], e, name)
	case proxyTables[dotted] != "":
		b.requireTable(e, proxyTables[dotted])
	default:
		setKey(b, proxyKeys, s.proxy, e, name)
	}
}

// addShaping applies a shaping key or a profile to its section, or adds it to its rule.
func (b *builder) addShaping(e entry) {
	s := b.section(e)
	changes := b.parseChanges(s, e)
	if e.rule > 0 {
		r := &(*s.rules)[e.rule-1]
		r.changes = append(r.changes, changes...)
	} else {
		s.apply(changes)
	}
}

// parseChanges returns a change for each direction that a shaping entry sets, or refuses the entry.
func (b *builder) parseChanges(s section, e entry) (changes []change) {
	if e.name()[0] == profileKey.name {
		changes, err := s.proxy.profileChanges(e.text)
		if err != nil {
			b.refuse(e, quote(e.text)+" "+err.Error())
		}
		return changes
	}
	affected, name := e.name().cutDirection()
	k := s.shapingKeys().find(name.String())
	if k != nil && k.excludes != "" {
		sibling := slices.Concat(e.path[:len(e.path)-1], path{k.excludes})
		if _, given := b.lines[sibling.String()]; given {
			b.refuse(e, "cannot be combined with "+k.excludes+": keep one of them")
			return nil
		}
	}
	if store := parseValue(b, k, e, name); store != nil {
		for _, d := range affected {
			changes = append(changes, change{d, k, e.text, store})
		}
	}
	return changes
}

// section returns the proxy or link that contains an entry, and creates it if it is new.
// The result is valid only until the next section is created.
func (b *builder) section(e entry) section {
	c, at, isLink := &b.config, e.path[:2].String(), e.path[0] == "link"
	if _, known := b.sections[at]; !known {
		if isLink {
			b.sections[at] = sectionPosition{len(c.Links), e.line}
			c.Links = append(c.Links, Link{Name: e.path[1]})
		} else {
			b.sections[at] = sectionPosition{len(c.Proxies), e.line}
			c.Proxies = append(c.Proxies, Proxy{Name: e.path[1]})
		}
	}
	if isLink {
		return c.Links[b.sections[at].index].section()
	}
	return c.Proxies[b.sections[at].index].section()
}

// setKey stores an entry's value in t, through the key with the given name, or refuses the entry.
func setKey[T any](b *builder, keys keyTable[T], t *T, e entry, name path) {
	if store := parseValue(b, keys.find(name.String()), e, name); store != nil {
		store(t)
	}
}

// parseValue returns a function that stores an entry's value, or refuses the entry and
// returns nil. k is the key with the given name, or nil if the name is unknown.
func parseValue[T any](b *builder, k *key[T], e entry, name path) func(*T) {
	switch {
	case k == nil && len(b.errs) >= maxShown:
		b.refuse(e, "unknown key") // Finding a suggestion is slow, and this error will not be printed.
	case k == nil:
		b.refuse(e, "unknown key: "+suggestKey(e, name))
	case e.kind != scalar && (e.kind != list || !k.value.takesList):
		b.refuse(e, "takes one value, not a list or a table")
	default:
		store, err := k.value.parse(input{e.text, e.items, &b.dir})
		if err == nil {
			return store
		}
		b.refuse(e, err.Error())
	}
	return nil
}

func (b *builder) requireTable(e entry, problem string) {
	if e.kind != table {
		b.refuse(e, problem)
	}
}

// refuse records an error for an entry.
func (b *builder) refuse(e entry, problem string) {
	b.errs = append(b.errs, &Error{Line: e.line, Key: e.path.String(), Problem: problem})
	b.refusedTable = nil
	if e.kind == table || e.kind == tableList {
		b.refusedTable = e.path
	}
}

// finish validates the configuration. It returns the configuration, or else all errors.
func (b *builder) finish() (Config, Errors) {
	_, hasClusterTable := b.lines["cluster"]
	b.config.Cluster.complete(hasClusterTable)
	if len(b.config.Proxies) == 0 {
		b.report([]problem{{kind: missingKey, text: "there is no proxy: add a table like [proxy.web] with listen and upstream"}})
	} else {
		b.report(b.config.problems())
	}
	if b.errs != nil {
		return Config{}, b.errs
	}
	_, hasAdminTable := b.lines["admin"]
	b.config.Admin.complete(hasAdminTable)
	return b.config, nil
}

// report adds validation problems to the errors, each at its line. It reports each key
// once, and leaves out problems that may only follow from an entry that was refused.
func (b *builder) report(problems []problem) {
	anyRefused := len(b.errs) > 0
	reported := make(map[string]bool)
	for _, e := range b.errs {
		reported[e.Key] = true
	}
	for _, p := range problems {
		at := b.givenPath(p.path)
		switch {
		case reported[at.String()]:
		case p.kind == missingKey && anyRefused:
		case p.kind == wrongProtocol && reported[path{"proxy", at[1], "protocol"}.String()]:
		default:
			reported[at.String()] = true
			b.errs = append(b.errs, &Error{Line: b.lineOf(at), Key: at.String(), Problem: p.text})
		}
	}
	b.errs.sortByLine()
}

// givenPath returns a key as the input spells it. Validation names a direction, as in
// proxy.web.up.rate, even if the input set both directions with proxy.web.rate.
func (b *builder) givenPath(p path) path {
	if _, given := b.lines[p.String()]; !given && len(p) >= 4 && isDirection(p[len(p)-2]) {
		return slices.Delete(slices.Clone(p), len(p)-2, len(p)-1)
	}
	return p
}

// lineOf returns the line of a key. For a key that was not given, it returns the line of
// the closest enclosing table.
func (b *builder) lineOf(p path) int {
	for ; len(p) > 2; p = p[:len(p)-1] {
		if line, given := b.lines[p.String()]; given {
			return line
		}
	}
	if len(p) == 2 {
		return cmp.Or(b.sections[p.String()].line, b.lines[p.String()], b.lines[p[:1].String()])
	}
	return b.lines[p.String()]
}
