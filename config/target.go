package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNoTarget is wrapped by the error that [Config.Target] returns for an unknown name.
var ErrNoTarget = errors.New("there is no proxy, link or rule")

// A Target identifies what an override applies to: a proxy, a link, or a named rule of either.
type Target struct {
	Link       bool
	Name, Rule string
}

// String returns t in the form that [Config.Target] reads.
func (t Target) String() string {
	name := t.nameWithRule()
	if t.Link {
		return "link." + name
	} else if strings.HasPrefix(name, "link.") || strings.HasPrefix(name, "proxy.") {
		return "proxy." + name
	}
	return name
}

func (t Target) nameWithRule() string { return t.Name + textIf(t.Rule != "", "/"+t.Rule) }

// SplitTarget removes a "link." or "proxy." prefix from text, and reports whether text names a link.
func SplitTarget(text string) (link bool, name string) {
	if name, link = strings.CutPrefix(text, "link."); link {
		return true, name
	}
	return false, strings.TrimPrefix(text, "proxy.")
}

// Target finds a proxy ("web" or "proxy.web"), a link ("link.wan"), or a named rule
// of either ("web/acme").
func (c *Config) Target(text string) (Target, error) {
	link, name := SplitTarget(text)
	var known []string
	for _, t := range c.targets() {
		if t.Link == link && t.nameWithRule() == name {
			return t, nil
		}
		known = append(known, t.String())
	}
	text = Target{Link: link, Name: name}.String()
	fix := "weir status lists them"
	if slices.Contains(known, "link."+text) {
		fix = didYouMean(quote("link." + text))
	} else if guess := Closest(text, known); guess != "" {
		fix = didYouMean(quote(guess))
	}
	return Target{}, fmt.Errorf("%w %s: %s", ErrNoTarget, quote(text), fix)
}

// targets lists all targets. Rules come last, so that a proxy named "a/b" takes precedence
// over rule b of proxy a.
func (c *Config) targets() []Target {
	var sections, rules []Target
	for _, s := range c.sections() {
		t := s.target()
		sections = append(sections, t)
		for _, r := range *s.rules {
			if r.Name != "" {
				rules = append(rules, Target{t.Link, t.Name, r.Name})
			}
		}
	}
	return append(sections, rules...)
}

// section returns the proxy or link of a target, which must exist in c.
func (c *Config) section(t Target) section {
	if t.Link {
		return c.Links[slices.IndexFunc(c.Links, func(l Link) bool { return l.Name == t.Name })].section()
	}
	return c.Proxies[slices.IndexFunc(c.Proxies, func(p Proxy) bool { return p.Name == t.Name })].section()
}
