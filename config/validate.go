package config

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/ring"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// Validate returns every setting that is missing, out of range or contradictory, as [Errors].
// A configuration from [Load], [Parse] or [FromFlags] has been validated already.
func (c *Config) Validate() error {
	var errs Errors
	for _, p := range c.problems() {
		errs = append(errs, &Error{Key: p.path.String(), Problem: p.text})
	}
	return errs.orNil()
}

// A problem is a validation error that has not yet been traced to its line.
type problem struct {
	path path
	text string
	kind problemKind
}

// A problemKind lets the builder leave out a problem that may only follow from an earlier error.
type problemKind uint8

const (
	badValue      problemKind = iota
	missingKey                // A key seems to be missing, but may have been given and refused.
	wrongProtocol             // A key contradicts the proxy's protocol, which may have been refused.
)

const outOfRange = "is out of range"

// A checker collects problems. The keys that its methods take are relative to table.
type checker struct {
	table    path
	problems *[]problem
}

// in returns a checker for a table below c's table.
func (c checker) in(table ...string) checker {
	return checker{slices.Concat(c.table, table), c.problems}
}

func (c checker) add(p problem, key ...string) {
	p.path = slices.Concat(c.table, key)
	*c.problems = append(*c.problems, p)
}

func (c checker) addIf(condition bool, kind problemKind, text string, key ...string) {
	if condition {
		c.add(problem{text: text, kind: kind}, key...)
	}
}

func (c *Config) problems() (all []problem) {
	root := checker{problems: &all}
	switch {
	case len(c.Proxies) > MaxProxies:
		return []problem{{path: path{"proxy"}, text: fmt.Sprintf("there are more than the limit of %d proxies", MaxProxies)}}
	case len(c.Links) > MaxProxies:
		return []problem{{path: path{"link"}, text: fmt.Sprintf("there are more than the limit of %d links", MaxProxies)}}
	}
	topKeys.check(root, c, nil)
	named := make(map[string]bool)
	for i := range c.Proxies {
		p := &c.Proxies[i]
		root.addIf(p.Name == "" || named[p.Name], badValue, "each proxy needs a name of its own", "proxy", p.Name)
		named[p.Name] = true
		p.check(root.in("proxy", p.Name))
	}
	c.checkLinks(root)
	c.checkCluster(root)
	c.checkPorts(root, TCP)
	c.checkPorts(root, UDP)
	return all
}

func (p *Proxy) check(c checker) {
	checkAddress := func(key, text, example string, parse func(string) (string, error)) {
		if text == "" {
			c.add(problem{text: "is required: give it like " + example}, key)
		} else if _, err := parse(text); err != nil {
			c.add(problem{text: quote(text) + " " + err.Error()}, key)
		}
	}
	checkAddress("listen", p.Listen, `"127.0.0.1:8080"`, parseListen)
	c.addIf(len(p.Ring) > ring.MaxMembers, badValue, fmt.Sprintf("has more than the limit of %d upstreams", ring.MaxMembers), "upstream")
	c.addIf(len(p.Ring) > 0 && p.Upstream != "", badValue, "is given both as Upstream and as Ring", "upstream")
	c.addIf(slices.Contains(p.Ring, Forward), badValue, `"forward" cannot be one of several upstreams`, "upstream")
	listed := make(map[string]bool)
	for _, upstream := range p.Upstreams() {
		checkAddress("upstream", upstream, `"app.internal:80"`, ParseUpstream)
		c.addIf(listed[upstream], badValue, quote(upstream)+" is listed twice: keep one", "upstream")
		listed[upstream] = true
	}
	proxyKeys.check(c, p, p)
	if p.hasAdmitKey || p.Admit != (Admission{}) {
		p.Admit.check(c.in("admit"))
	}
	if p.Upstream == Forward {
		c.addIf(p.Protocol != TCP, badValue, `must be "tcp" for a forward proxy`, "protocol")
		c.addIf(p.SendProxyProtocol > 0, badValue, "would go to every server that this forward proxy reaches: remove it", "send_proxy_protocol")
		c.addIf(p.Listen != "" && !isLoopback(p.ListenAddress()) && len(p.Allow) == 0, missingKey,
			"would let other hosts reach anything through this forward proxy: list the permitted hosts in allow, or listen on loopback", "listen")
	}
	p.section().check(c)
}

// check validates the section's shaping and its rules.
func (s section) check(c checker) {
	// A link carries both protocols, so its keys are checked as if it were such a proxy.
	p := cmp.Or(s.proxy, &Proxy{Protocol: Both})
	for _, d := range directions {
		shaping := s.shaping(d)
		shaping.check(c.in(string(d)), p)
		c.addIf(shaping.Jitter > shaping.Delay, missingKey, jitterAboveDelay(d, shaping), string(d), "jitter")
	}
	named := make(map[string]bool)
	anyRuleDelays := slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.sets("delay") || r.Profile() != "" })
	for i, r := range *s.rules {
		c := c.in(rulePart(i))
		c.addIf(r.Name != "" && named[r.Name], badValue, "is the name of an earlier rule: give each rule its own name", "name")
		named[r.Name] = true
		concernsClients := r.Selective() || r.Together || r.MaxClientConnections != 0
		c.addIf(s.link != nil && concernsClients, badValue, "takes only conditions on time, since it belongs to a link")
		r.check(c, p, anyRuleDelays)
	}
}

func jitterAboveDelay(d Direction, s *Shaping) string {
	return fmt.Sprintf("is more than the %s delay of %s: set a delay at least as long", d, s.Delay)
}

// check validates one direction of p, or of one of p's rules. A key's declaration covers its
// range and its protocol. The rest are constraints on particular values, or between keys.
func (s *Shaping) check(c checker, p *Proxy) {
	shapingKeys.check(c, s, p)
	// Fields without a key are reported under the key that is most closely related.
	c.addIf(s.SliceSpread < 0 || s.SliceSpread > maxCount/2 || !delays.valid(s.SlicePause), badValue, outOfRange, "slice")
	c.addIf(slices.ContainsFunc(s.MoreCuts, func(cut fault.Cut) bool { return !isSizeOrTime(cut.After) }), badValue, outOfRange, "cut_after")

	// In the Gilbert model at least one packet gets through between two runs of losses,
	// so a loss of p needs a mean run of at least p/(1-p).
	shortestRun := float64(s.Loss / (1 - s.Loss))
	c.addIf(s.LossBurst != 0 && s.Loss < 1 && s.LossBurst < max(1, shortestRun-1e-9), badValue,
		fmt.Sprintf("is too short to lose %s: runs must be %.3g long or more", formatPercentage(s.Loss), max(1, shortestRun)), "loss_burst")

	resets := s.Overflow == shaper.Reset
	c.addIf(resets && p.Protocol == UDP, wrongProtocol, `"reset" is for TCP connections: use "drop" or "drop-oldest"`, "overflow")
	c.addIf(s.Queue.Unit == shaper.PacketUnit && (p.Protocol == TCP || p.Protocol == Both && resets), wrongProtocol,
		"counts packets, which a TCP stream does not have: give a size or a time", "queue")
}

// check validates a rule of p. anyRuleDelays says whether any rule of p sets a delay.
func (r *Rule) check(c checker, p *Proxy, anyRuleDelays bool) {
	ruleKeys.check(c, r, p)
	c.addIf(len(r.changes) == 0 && !r.Together && r.MaxClientConnections == 0, missingKey, `changes nothing: give it a shaping key, like rate = "1mbit"`)
	c.addIf(r.Probability() < 1 && r.MaxClientConnections > 0, badValue, "belongs to a client, so a rule with chance cannot set it", "max_client_connections")
	c.addIf(r.Together && len(r.From) == 0, missingKey, `needs "from", to say which clients count as one`, "together")
	c.addIf(r.Every > 0 && r.For == 0, missingKey, `needs "for", to say how long the rule applies each time`, "every")
	c.addIf(r.Every > 0 && r.For >= r.Every, badValue, `leaves no pause: make it longer than "for"`, "every")
	c.addIf(r.Every > 0 && r.Every < 10*time.Millisecond, badValue, `is too short: the minimum is "10ms"`, "every")

	const notSelective = "belongs to the whole proxy, so a rule with from or chance cannot set it: "
	c.addIf(r.Selective() && r.Profile() != "" && p.ProfilePer == PerProxy, badValue,
		notSelective+`set the proxy's profile_per to "client" or "connection"`, "profile")
	for _, d := range directions {
		c := c.in(string(d))
		var s Shaping
		r.Apply(d, &s)
		s.check(c, p)
		c.addIf(r.setsIn(d, "delay") && s.Jitter > s.Delay, badValue, "is more than the rule's delay: set a delay at least as long", "jitter")
		c.addIf(s.Jitter > 0 && s.Delay == 0 && p.Shaping(d).Delay == 0 && !anyRuleDelays, missingKey, "has no delay to vary: set a delay at least as long", "jitter")
		for _, k := range shapingKeys {
			if k.wholeProxy != "" && r.Selective() && r.setsIn(d, k.name) {
				c.add(problem{text: notSelective + k.wholeProxy}, k.name)
			}
		}
		c.addIf(r.Selective() && s.State == fault.Refuse, badValue, `"refuse" `+notSelective+`use "reset"`, "state")
	}
}
