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

// Validate returns what is missing, out of range or contradictory, as [Errors].
// What [Load], [Parse] and [FromFlags] return is valid already.
func (c *Config) Validate() error {
	var errs Errors
	for _, p := range c.problems() {
		errs = append(errs, &Error{Key: p.path.String(), Problem: p.text})
	}
	return errs.orNil()
}

// A problem is an error that has not yet been traced to its line.
type problem struct {
	path       path
	text       string
	byProtocol bool // it depends on the proxy's protocol
	byAbsence  bool // it is the lack of a key, which may have been given and refused
}

func (c *Config) problems() (all []problem) {
	switch {
	case len(c.Proxies) > MaxProxies:
		return []problem{{path: path{"proxy"}, text: fmt.Sprintf("there are more than the limit of %d proxies", MaxProxies)}}
	case len(c.Links) > MaxProxies:
		return []problem{{path: path{"link"}, text: fmt.Sprintf("there are more than the limit of %d links", MaxProxies)}}
	}
	checkRanges(checker{all: &all}, topKeys, c)
	named := make(map[string]bool)
	for i := range c.Proxies {
		p := &c.Proxies[i]
		if p.Name == "" || named[p.Name] {
			all = append(all, problem{path: path{"proxy", p.Name}, text: "each proxy needs a name of its own"})
		}
		named[p.Name] = true
		all = append(all, p.problems()...)
	}
	return slices.Concat(all, c.linkProblems(), c.clusterProblems(), c.portProblems(TCP), c.portProblems(UDP))
}

// A checker collects the problems of the keys under one table.
type checker struct {
	under path
	all   *[]problem
}

func (c checker) in(table ...string) checker { return checker{slices.Concat(c.under, table), c.all} }

func (c checker) add(bad bool, p problem, key ...string) {
	if bad {
		p.path = slices.Concat(c.under, key)
		*c.all = append(*c.all, p)
	}
}

func (c checker) check(bad bool, text string, key ...string) { c.add(bad, problem{text: text}, key...) }

func (c checker) inRange(bad bool, key ...string) { c.check(bad, "is out of range", key...) }

func (c checker) protocol(bad bool, text, key string) {
	c.add(bad, problem{text: text, byProtocol: true}, key)
}

func (c checker) absent(bad bool, text string, key ...string) {
	c.add(bad, problem{text: text, byAbsence: true}, key...)
}

const (
	needsUDP  = `is for datagrams: set the protocol to "udp" or "both", or remove it`
	needsTCP  = `is for TCP connections: set the protocol to "tcp" or "both", or remove it`
	needsLink = `is for a proxy on a link: name one, like link = "wan", or remove it`
)

func (p *Proxy) problems() (all []problem) {
	c := checker{path{"proxy", p.Name}, &all}
	address := func(key, text, example string, parse func(string) (string, error)) {
		c.check(text == "", "is required: give it like "+example, key)
		if _, err := parse(text); err != nil && text != "" {
			c.check(true, quote(text)+" "+err.Error(), key)
		}
	}
	checkRanges(c, proxyKeys, p)
	address("listen", p.Listen, `"127.0.0.1:8080"`, parseListen)
	c.check(len(p.Ring) > ring.MaxMembers, fmt.Sprintf("has more than the limit of %d", ring.MaxMembers), "upstream")
	c.check(len(p.Ring) > 0 && p.Upstream != "", "is given both as one and as a ring", "upstream")
	c.check(slices.Contains(p.Ring, Forward), `"forward" cannot be one of several`, "upstream")
	listed := make(map[string]bool)
	for _, upstream := range p.Upstreams() {
		address("upstream", upstream, `"app.internal:80"`, ParseUpstream)
		c.check(listed[upstream], quote(upstream)+" is listed twice: keep one", "upstream")
		listed[upstream] = true
	}
	c.protocol(p.SendProxyProtocol > 0 && p.Protocol == UDP, needsTCP, "send_proxy_protocol")
	c.protocol(p.AcceptProxyProtocol != nil && p.Protocol == UDP, needsTCP, "accept_proxy_protocol")
	c.absent(p.Link == "" && p.Weight > 0, needsLink, "weight")
	c.absent(p.Link == "" && p.LinkReverse, needsLink, "link_reverse")
	p.Admit.check(c.in("admit"), p.admits)
	c.protocol(p.UDPReplies > 0 && p.Protocol == TCP, needsUDP, "udp_replies")
	c.check(p.ForwardToHost && p.Upstream != Forward, `is for a forward proxy: remove it, or set upstream = "forward"`, "forward_to_host")
	if p.Upstream == Forward {
		c.check(p.Protocol != TCP, `must be "tcp" for a forward proxy`, "protocol")
		c.check(p.SendProxyProtocol > 0, "would go to every server that this forward proxy reaches: remove it", "send_proxy_protocol")
		c.absent(p.Listen != "" && !isLoopback(p.ListenAddress()) && len(p.Allow) == 0,
			"would let other hosts reach anything through this forward proxy: say which in allow, or listen on loopback", "listen")
	}
	p.holder().check(&all)
	return all
}

// check covers the shaping keys and the rules.
func (h holder) check(all *[]problem) {
	// A link's keys are judged like those of a proxy that could have any.
	p := cmp.Or(h.proxy, &Proxy{Protocol: Both})
	for _, d := range directions {
		s, c := h.shaping(d), checker{h.path, all}
		s.check(c.in(string(d)), p)
		c.absent(s.Jitter > s.Delay, fmt.Sprintf("is more than the %s delay of %s: set a delay at least as long", d, s.Delay), string(d), "jitter")
	}
	named := make(map[string]bool)
	delayedByRule := slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.sets("delay") || r.sets("profile") })
	for i := range *h.rules {
		r, c := &(*h.rules)[i], checker{h.rulePath(i), all}
		c.check(r.Name != "" && named[r.Name], "is the name of an earlier rule: give each its own", "name")
		named[r.Name] = true
		c.check(h.proxy == nil && (r.Selective() || r.Together || r.MaxClientConnections != 0), "takes only conditions on time, since it belongs to a link")
		r.check(c, p, delayedByRule)
	}
}

func (s *Shaping) check(c checker, p *Proxy) {
	checkRanges(c, shapingKeys, s)
	// These fields have no key, so their problems go under the nearest one.
	c.inRange(s.SliceSpread < 0 || s.SliceSpread > maxCount/2 || !delays.valid(s.SlicePause), "slice")
	c.inRange(slices.ContainsFunc(s.MoreCuts, func(cut fault.Cut) bool { return !isSizeOrTime(cut.After) }), "cut_after")

	c.absent(s.Guarantee > 0 && p.Link == "", needsLink, "guarantee")
	least := float64(s.Loss / (1 - s.Loss))
	c.check(s.LossBurst != 0 && s.Loss < 1 && s.LossBurst < max(1, least-1e-9),
		fmt.Sprintf("is too short to lose %s: runs must be %.3g long or more", formatShare(s.Loss), max(1, least)), "loss_burst")

	tcp, udp, inPackets := p.Protocol == TCP, p.Protocol == UDP, s.Queue.Unit == shaper.PacketUnit
	c.protocol(tcp && s.PacketRate > 0, needsUDP, "packet_rate")
	c.protocol(tcp && s.ClientPacketRate > 0, needsUDP, "client_packet_rate")
	c.protocol(tcp && s.PacketBurst > 0, needsUDP, "packet_burst")
	c.protocol(tcp && s.Duplicate > 0, needsUDP, "duplicate")
	c.protocol(tcp && s.Reorder > 0, needsUDP, "reorder")
	c.protocol(tcp && s.ReorderDelay > 0, needsUDP, "reorder_delay")
	c.protocol(tcp && s.Corrupt > 0, needsUDP, "corrupt")
	c.protocol(udp && s.ConnectDelay > 0, needsTCP, "connect_delay")
	c.protocol(udp && s.CutAfter != shaper.Amount{}, needsTCP, "cut_after")
	c.protocol(udp && s.CutCleanly, needsTCP, "cut_with")
	c.protocol(udp && s.CloseDelay > 0, needsTCP, "close_delay")
	c.protocol(udp && s.Slice > 0, needsTCP, "slice")
	c.protocol(udp && s.Overflow == shaper.Reset, `"reset" is for TCP connections: use "drop" or "drop-oldest"`, "overflow")
	c.protocol(inPackets && (tcp || p.Protocol == Both && s.Overflow == shaper.Reset),
		"counts packets, which a TCP stream does not have: give a size or a time", "queue")
}

// check reports the problems of a rule of p. delayedByRule says whether any rule of p sets a delay.
func (r *Rule) check(c checker, p *Proxy, delayedByRule bool) {
	checkRanges(c, ruleKeys, r)
	c.absent(len(r.changes) == 0 && !r.Together && r.MaxClientConnections == 0, `changes nothing: give it a shaping key, like rate = "1mbit"`)
	c.check(r.Probability() < 1 && r.MaxClientConnections > 0, "belongs to a client, so a rule with chance cannot set it", "max_client_connections")
	c.absent(r.Together && len(r.From) == 0, "needs from, to say which clients count as one", "together")
	c.absent(r.Every > 0 && r.For == 0, "needs for, to say how long the rule applies each time", "every")
	c.check(r.Every > 0 && r.For >= r.Every, "leaves no pause: make it longer than for", "every")
	c.check(r.Every > 0 && r.Every < 10*time.Millisecond, `is too short: the least is "10ms"`, "every")

	const whole = "belongs to the whole proxy, so a rule with from or chance cannot set it: "
	some := r.Selective()
	c.check(some && r.sets("profile") && p.ProfilePer == PerProxy, whole+`set the proxy's profile_per to "client" or "connection"`, "profile")
	for _, d := range directions {
		var s Shaping
		r.Apply(d, &s)
		c, sets := c.in(string(d)), func(key string) bool {
			return slices.ContainsFunc(r.changes, func(c change) bool { return c.key == key && c.direction == d })
		}
		s.check(c, p)
		c.check(sets("delay") && s.Jitter > s.Delay, "is more than the rule's delay: set a delay at least as long", "jitter")
		c.absent(s.Jitter > 0 && s.Delay == 0 && p.Shaping(d).Delay == 0 && !delayedByRule, "has no delay to vary: set one at least as long", "jitter")
		c.check(some && sets("rate"), whole+"use client_rate or connection_rate", "rate")
		c.check(some && sets("guarantee"), whole+"use a proxy of its own", "guarantee")
		c.check(some && sets("trace"), whole+"use a proxy of its own", "trace")
		c.check(some && sets("packet_rate"), whole+"use client_packet_rate", "packet_rate")
		c.check(some && s.State == fault.Refuse, `"refuse" `+whole+`use "reset"`, "state")
	}
}
