package config

import (
	"cmp"
	"fmt"
	"slices"
)

// MaxProxies is the most proxies in one configuration.
const MaxProxies = 10_000

// A builder turns entries into a configuration, and collects what is wrong.
type builder struct {
	config Config
	errs   Errors

	proxies  map[string]int // index by name
	lines    map[string]int // by path, of all that was given
	mentions []int          // the first line of each proxy
	// directed are set last, because they win wherever they stand.
	directed []entry
	// refused is the table whose entries are skipped, since it has had its error.
	refused path
}

func build(entries []entry) *builder {
	b := &builder{config: Config{Drain: DefaultDrain}, proxies: make(map[string]int), lines: make(map[string]int)}
	for _, e := range entries {
		if b.refused != nil && len(e.path) >= len(b.refused) && slices.Equal(e.path[:len(b.refused)], b.refused) {
			continue
		}
		if b.add(e); len(b.config.Proxies) > MaxProxies {
			break
		}
	}
	for _, e := range b.directed {
		set(b, shapingKeys, b.proxy(e).Shaping(Direction(e.path[2])), e, e.path[3:])
	}
	b.sort()
	return b
}

func (b *builder) add(e entry) {
	if first, given := b.lines[e.path.String()]; given && e.form != tableList {
		b.refuse(e, fmt.Sprintf("is given twice: it is on line %d too; keep one", first))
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

func (b *builder) addToProxy(p *Proxy, e entry) {
	switch name := e.path[2:]; {
	case len(name) == 0:
	case slices.Contains(directions[:], Direction(name[0])):
		if len(name) > 1 {
			b.directed = append(b.directed, e)
		} else if e.form != table {
			b.refuse(e, fmt.Sprintf(`holds shaping keys: write them like %s.rate = "10mbit"`, name[0]))
		}
	case len(name) == 1 && name[0] == "client_prefix":
		if e.form != table {
			b.refuse(e, "needs a length for each IP version: write client_prefix = { ipv4 = 24, ipv6 = 56 }")
		}
	case find(shapingKeys, name) != nil:
		if set(b, shapingKeys, &p.Up, e, name) {
			set(b, shapingKeys, &p.Down, e, name)
		}
	default:
		set(b, proxyKeys, p, e, name)
	}
}

// proxy returns the proxy that an entry is in, which is made on first mention.
func (b *builder) proxy(e entry) *Proxy {
	i, ok := b.proxies[e.path[1]]
	if !ok {
		i = len(b.config.Proxies)
		b.proxies[e.path[1]] = i
		b.config.Proxies = append(b.config.Proxies, Proxy{Name: e.path[1]})
		b.mentions = append(b.mentions, e.line)
	}
	return &b.config.Proxies[i]
}

func find[T any](keys []key[T], name path) *key[T] {
	dotted := name.String()
	if i := slices.IndexFunc(keys, func(k key[T]) bool { return k.name == dotted }); i >= 0 {
		return &keys[i]
	}
	return nil
}

// set applies an entry by the key of that name, and reports whether it could.
func set[T any](b *builder, keys []key[T], to *T, e entry, name path) bool {
	k := find(keys, name)
	switch {
	case k == nil && len(b.errs) >= maxShown:
		b.refuse(e, "unknown key") // finding a fix is slow, and nobody would see it
	case k == nil:
		b.refuse(e, "unknown key: "+fixFor(e, name))
	case e.form != scalar:
		b.refuse(e, "takes one value, not a list or a table")
	default:
		err := k.set(to, e.text)
		if err != nil {
			b.refuse(e, quote(e.text)+" "+err.Error())
		}
		return err == nil
	}
	return false
}

func (b *builder) refuse(e entry, problem string) {
	b.errs = append(b.errs, &Error{Line: e.line, Key: e.path.String(), Problem: problem})
	if b.refused = nil; e.form == table || e.form == tableList {
		b.refused = e.path
	}
}

// finish adds the problems that span keys, each at its line.
func (b *builder) finish() (Config, Errors) {
	// A key that was refused would also seem to be missing, and a proxy with a
	// refused protocol would seem to contradict it.
	refused := make(map[string]bool)
	for _, e := range b.errs {
		refused[e.Key] = true
	}
	for _, p := range b.config.problems() {
		at := b.locate(p.path)
		unsure := len(at) > 2 && refused[path{"proxy", at[1], "protocol"}.String()] && p.byProtocol
		if refused[at.String()] || unsure || len(at) == 0 && len(b.errs) > 0 {
			continue
		}
		refused[at.String()] = true // one key for both directions is one problem
		line, given := b.lines[at.String()]
		if !given && len(at) > 1 {
			line = b.mentions[b.proxies[at[1]]]
		}
		b.errs = append(b.errs, &Error{Line: line, Key: at.String(), Problem: p.text})
	}
	if b.sort(); b.errs != nil {
		return Config{}, b.errs
	}
	return b.config, nil
}

// locate returns the key that set a direction's value, which may be the proxy's.
func (b *builder) locate(p path) path {
	if _, given := b.lines[p.String()]; !given && len(p) == 4 && slices.Contains(directions[:], Direction(p[2])) {
		return path{p[0], p[1], p[3]}
	}
	return p
}

func (b *builder) sort() {
	slices.SortStableFunc(b.errs, func(x, y *Error) int { return cmp.Compare(x.Line, y.Line) })
}
