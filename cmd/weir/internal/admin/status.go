package admin

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/config"
	"github.com/weir/weir/listener"
	"github.com/weir/weir/proxy"
	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// maxClients is how many of its busiest clients a proxy lists.
const maxClients = 5

// A Status is the response to GET /api/v1/status. In all of its parts, rates are in bytes
// per second, a limit of zero means unlimited, and durations are in seconds.
type Status struct {
	Version  string       `json:"version"`
	Time     time.Time    `json:"time"`
	Started  time.Time    `json:"started"`
	Stopping bool         `json:"stopping"`
	Reload   ReloadStatus `json:"reload"`

	Memory      int64 `json:"memory"`
	MemoryLimit int64 `json:"memory_limit"`
	Draining    int   `json:"draining"`

	DroppedLogLines int64 `json:"dropped_log_lines"`

	Cluster *proxy.ClusterStatus `json:"cluster,omitempty"`

	Proxies []Proxy `json:"proxies"`
	Links   []Link  `json:"links"`
	Omitted int     `json:"omitted"` // This counts the proxies and links that the match or limit parameter left out.
}

// A ReloadStatus counts the reloads and describes the last one. Before the first reload, it
// describes the start.
type ReloadStatus struct {
	Possible  bool      `json:"possible"`
	OK        bool      `json:"ok"`
	Time      time.Time `json:"time"`
	Error     string    `json:"error,omitempty"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
}

// A Target is anything that can have overrides: a proxy, a link or a named rule.
type Target struct {
	Name      string     `json:"name"`
	Target    string     `json:"target"` // This is the name that weir set accepts, such as link.wan.
	Settings  Settings   `json:"settings"`
	Overrides []Override `json:"overrides"`
}

// Settings are a target's current settings, including its overrides.
type Settings struct {
	Profile string  `json:"profile,omitempty"`
	Up      Shaping `json:"up"`
	Down    Shaping `json:"down"`
}

// Shaping holds the settings of one direction.
type Shaping struct {
	Summary        string            `json:"summary"`
	Rate           shaper.Rate       `json:"rate"`
	ClientRate     shaper.Rate       `json:"client_rate"`
	ConnectionRate shaper.Rate       `json:"connection_rate"`
	Delay          float64           `json:"delay"`
	Loss           fault.Probability `json:"loss"`
	State          string            `json:"state"`
}

// An Override is a key that was set through the API, in place of its configured value.
type Override struct {
	Key   string    `json:"key"`
	Value string    `json:"value"`
	Until time.Time `json:"until,omitzero"`
}

// Shaped holds the fields that proxies and links have in common.
type Shaped struct {
	Target
	Up    Traffic `json:"up"`
	Down  Traffic `json:"down"`
	Rules []Rule  `json:"rules"`
}

// Traffic holds the measurements of one direction.
type Traffic struct {
	// Rate is the rate that was delivered in the last second.
	Rate shaper.Rate `json:"rate"`
	// Discarded is the rate that passed the limit in the last second, but was then lost or
	// blackholed.
	Discarded shaper.Rate `json:"discarded"`
	Bytes     int64       `json:"bytes"`
	Share     shaper.Rate `json:"share,omitempty"` // This is the instance's part of a cluster's rate.

	QueueWait       float64 `json:"queue_wait"` // This is the mean over the last second.
	QueuedBytes     int     `json:"queued_bytes"`
	QueuedDatagrams int     `json:"queued_datagrams"`
	WaitingStreams  int     `json:"waiting_connections"`

	Datagrams int64            `json:"datagrams,omitempty"`
	Dropped   int64            `json:"dropped"`
	Drops     map[string]int64 `json:"drops,omitempty"`
}

// A Rule is the status of a named rule. Due reports whether its time conditions hold.
type Rule struct {
	Target
	Due       bool  `json:"due"`
	UpBytes   int64 `json:"up_bytes"`
	DownBytes int64 `json:"down_bytes"`
}

// A Link is the status of a link, with the names of the proxies that share it.
type Link struct {
	Shaped
	Proxies []string `json:"proxies"`
}

// A Proxy is the status of a proxy.
type Proxy struct {
	Shaped
	Protocol  string                   `json:"protocol"`
	Listen    string                   `json:"listen"`
	PortError string                   `json:"port_error,omitempty"`
	Upstreams []listener.UpstreamStats `json:"upstreams"`
	Link      string                   `json:"link,omitempty"`

	Connections int              `json:"connections"`
	Flows       int              `json:"flows"`
	Opened      int64            `json:"opened"`
	Failed      int64            `json:"failed"`
	Refused     int64            `json:"refused"`
	Refusals    map[string]int64 `json:"refusals,omitempty"`
	Clients     []Client         `json:"clients"`
}

// A Client is the status of one of a proxy's busiest clients.
type Client struct {
	Name        string      `json:"name"`
	UpRate      shaper.Rate `json:"up_rate"`
	DownRate    shaper.Rate `json:"down_rate"`
	Connections int         `json:"connections"`
}

// LinksAndProxies returns the links, followed by the proxies.
func (s *Status) LinksAndProxies() (all []Shaped) {
	for _, l := range s.Links {
		all = append(all, l.Shaped)
	}
	for _, p := range s.Proxies {
		all = append(all, p.Shaped)
	}
	return all
}

// Targets returns the links and the proxies, each followed by its named rules.
func (s *Status) Targets() (all []Target) {
	for _, shaped := range s.LinksAndProxies() {
		all = append(all, shaped.Target)
		for _, r := range shaped.Rules {
			all = append(all, r.Target)
		}
	}
	return all
}

// status returns the current status. Of the links and proxies that are wanted, it lists up to
// limit links and up to limit proxies, sorted by name.
func (s *Service) status(limit int, wanted func(config.Target) bool) Status {
	snapshot := s.Snapshot()
	status := Status{
		Version: s.options.Version, Time: time.Now(), Started: s.started, Stopping: s.Stopping(), Reload: *s.reloadStatus.Load(),
		Memory: snapshot.Memory, MemoryLimit: snapshot.MemoryLimit, Draining: snapshot.Draining, DroppedLogLines: s.DroppedLogLines(),
		Cluster: snapshot.Cluster,
		Proxies: []Proxy{}, Links: []Link{}, // An empty list must encode as [], not as null.
	}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Links)) {
		if t := (config.Target{Link: true, Name: name}); len(status.Links) < limit && wanted(t) {
			status.Links = append(status.Links, Link{newShaped(t, snapshot.Links[name].Shaped), snapshot.Links[name].Proxies})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Proxies)) {
		if t := (config.Target{Name: name}); len(status.Proxies) < limit && wanted(t) {
			status.Proxies = append(status.Proxies, newProxy(t, snapshot.Proxies[name], s.Busiest(name, maxClients)))
		}
	}
	status.Omitted = len(snapshot.Links) + len(snapshot.Proxies) - len(status.Links) - len(status.Proxies)
	return status
}

func newProxy(t config.Target, s proxy.Status, clients []proxy.Client) Proxy {
	p := Proxy{
		Shaped: newShaped(t, s.Shaped), Protocol: s.Config.Protocol.String(), Listen: s.Addr, Upstreams: s.Upstreams, Link: s.Config.Link,
		Connections: s.Connections, Flows: s.Flows, Opened: s.Opened, Failed: s.Failed,
		Refused: s.Refusals.Total(), Refusals: nonzero(s.Refusals.All()), Clients: []Client{},
	}
	if s.PortError != nil {
		p.PortError = s.PortError.Error()
	}
	p.Up.setRelayCounters(s.Up)
	p.Down.setRelayCounters(s.Down)
	if s.Upstreams == nil {
		p.Upstreams = []listener.UpstreamStats{{Address: config.Forward}}
	}
	for _, c := range clients {
		p.Clients = append(p.Clients, Client{c.Name, c.Rate.Up, c.Rate.Down, c.Connections})
	}
	return p
}

// setRelayCounters replaces the shaper's counts with the listener's, which also cover what
// happens after the shaper, such as loss. A link has only the shaper's counts.
func (t *Traffic) setRelayCounters(relayed listener.Traffic) {
	t.Bytes, t.Datagrams = relayed.Bytes, relayed.Delivered
	t.Dropped, t.Drops = relayed.Drops.Total(), nonzero(relayed.Drops.All())
}

func nonzero(counts iter.Seq2[string, int64]) map[string]int64 {
	all := maps.Collect(counts)
	maps.DeleteFunc(all, func(_ string, n int64) bool { return n == 0 })
	return all
}

func newShaped(t config.Target, s proxy.Shaped) Shaped {
	shaped := Shaped{Target: newTarget(t, s.InForce, s.Overrides), Up: newTraffic(s.Usage.Up), Down: newTraffic(s.Usage.Down), Rules: []Rule{}}
	shaped.Settings.Profile = s.Profile
	for _, r := range s.Rules {
		t.Rule = r.Name
		shaped.Rules = append(shaped.Rules, Rule{newTarget(t, r.InForce, r.Overrides), r.Due, r.Bytes.Up, r.Bytes.Down})
	}
	return shaped
}

func newTraffic(u shaper.Usage) Traffic {
	return Traffic{
		Rate: u.Rate, Discarded: u.Discarded, Share: u.Share, Bytes: u.Bytes, Dropped: u.Overflowed, QueueWait: u.MeanWait.Seconds(),
		QueuedBytes: u.QueuedBytes, QueuedDatagrams: u.QueuedDatagrams, WaitingStreams: u.WaitingStreams,
	}
}

func newTarget(t config.Target, inForce proxy.Pair[config.Shaping], overrides config.Overrides) Target {
	target := Target{Name: cmp.Or(t.Rule, t.Name), Target: t.String(), Settings: Settings{Up: newShaping(inForce.Up), Down: newShaping(inForce.Down)}, Overrides: []Override{}}
	for _, o := range overrides {
		target.Overrides = append(target.Overrides, Override{o.Key(), o.Value(), o.Until})
	}
	return target
}

func newShaping(s config.Shaping) Shaping {
	return Shaping{config.FormatLimits(s), s.LinkLimits().Limit().Rate, s.ClientRate, s.ConnectionRate, s.Delay.Seconds(), s.Loss, config.FormatState(s.State)}
}
