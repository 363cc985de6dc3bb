package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file reads and writes a rule in the one-line form of the --rule flag.

// AddRule adds a rule in the form of the --rule flag: "after=10s for=5s state=stall".
// Problems are returned as [Errors].
func (p *Proxy) AddRule(text string) error {
	rules, errs := p.section().withRule(ruleEntries(p.section().path(), text))
	if errs == nil {
		p.Rules = rules
	}
	return errs.orNil()
}

// withRule returns the section's rules, followed by the new rule that the entries
// describe. It does not change the section.
func (s section) withRule(entries []entry) ([]Rule, Errors) {
	b := newBuilder("")
	scratch := b.section(entries[0])
	*scratch.rules = slices.Clip(*s.rules)
	if s.proxy != nil {
		scratch.proxy.ProfilePer = s.proxy.ProfilePer
	}
	b.addAll(entries)
	return *scratch.rules, b.errs
}

// assignment matches the "key=" that starts each pair of a rule.
var assignment = regexp.MustCompile(`(?:^|[\s,;]+)([\w.-]+)\s*=\s*`)

// ruleEntries converts a rule's text to entries of the section at the given path. The
// text is split at each "key=", so a value may contain spaces. Text that is not a list
// of pairs becomes one scalar entry, which the builder refuses.
func ruleEntries(sectionPath path, text string) []entry {
	rulePath := slices.Concat(sectionPath, path{"rule"})
	malformed := []entry{{path: rulePath, text: text}}
	matches := assignment.FindAllStringSubmatchIndex(text, -1)
	if len(matches) == 0 || strings.TrimSpace(text[:matches[0][0]]) != "" {
		return malformed
	}
	entries := []entry{{path: rulePath, kind: tableList}}
	for i, m := range matches {
		end := len(text)
		if i+1 < len(matches) {
			end = matches[i+1][0]
		}
		name, value := keyName(text[m[2]:m[3]]), text[m[1]:end]
		// Any text is a valid name, so an unquoted name would swallow a following word that lacks its "=".
		if bare := strings.TrimSpace(value); name == "name" && strings.Contains(bare, " ") && !strings.ContainsAny(bare[:1], `"'`) {
			return malformed
		}
		entries = append(entries, entry{path: slices.Concat(rulePath, strings.Split(name, ".")), text: strings.Trim(value, " \t\"'")})
	}
	return entries
}

// String returns the rule in the form of the --rule flag.
func (r *Rule) String() string {
	var pairs []string
	for _, row := range ruleKeys.rows(r, false) {
		pairs = append(pairs, row.name+"="+row.value)
	}
	for _, c := range r.changes {
		pairs = append(pairs, fmt.Sprintf("%s.%s=%s", c.direction, c.key.name, quoteKey(c.text)))
	}
	return strings.Join(pairs, " ")
}
