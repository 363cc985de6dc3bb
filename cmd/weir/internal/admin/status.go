package admin

import (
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

const busiestClients = 5

// A Status is what the API says of a weir. Rates are bytes a second, with zero for
// no limit, and spans of time are seconds.
type Status struct {
	Version  string    `json:"version"`
	Time     time.Time `json:"time"`
	Started  time.Time `json:"started"`
	Stopping bool      `json:"stopping"`
	Reload   Reloads   `json:"reload"`

	Memory      int64 `json:"memory"`
	MemoryLimit int64 `json:"memory_limit"`
	Draining    int   `json:"draining"`

	DroppedLogLines int64 `json:"dropped_log_lines"`

	Cluster *Cluster `json:"cluster,omitempty"`

	Proxies []Proxy `json:"proxies"`
	Links   []Link  `json:"links"`
	Omitted int     `json:"omitted"` // by the request's match or limit
}

// A Cluster is a [proxy.ClusterStatus].
type Cluster struct {
	Name      string          `json:"name"`
	Redis     config.RedisURL `json:"redis"`
	Connected bool            `json:"connected"`
	Error     string          `json:"error,omitempty"`
	Instances int             `json:"instances"`
	Buckets   int             `json:"buckets"`
	Failures  int64           `json:"failures"`
	Lower     []string        `json:"lower,omitempty"`
}

// A Target is what proxies, links and named rules have in common.
type Target struct {
	Name      string     `json:"name"`
	Target    string     `json:"target"` // as weir set takes it
	Settings  Settings   `json:"settings"`
	Overrides []Override `json:"overrides"`
}

// Settings are what is in force.
type Settings struct {
	Profile string  `json:"profile,omitempty"`
	Up      Shaping `json:"up"`
	Down    Shaping `json:"down"`
}

// Shaping is the settings of one direction.
type Shaping struct {
	Summary        string            `json:"summary"`
	Rate           shaper.Rate       `json:"rate"`
	ClientRate     shaper.Rate       `json:"client_rate"`
	ConnectionRate shaper.Rate       `json:"connection_rate"`
	Delay          float64           `json:"delay"`
	Loss           fault.Probability `json:"loss"`
	State          string            `json:"state"`
}

// An Override is one key that differs from the file.
type Override struct {
	Key   string    `json:"key"`
	Value string    `json:"value"`
	Until time.Time `json:"until,omitzero"`
}

// Shaped is what proxies and links have in common.
type Shaped struct {
	Target
	Up    Traffic `json:"up"`
	Down  Traffic `json:"down"`
	Rules []Rule  `json:"rules"`
}

// Traffic is what goes one way.
type Traffic struct {
	Rate shaper.Rate `json:"rate"` // delivered in the last second
	// Discarded is what passed the limit in the last second, and was then lost or blackholed.
	Discarded shaper.Rate `json:"discarded"`
	Bytes     int64       `json:"bytes"`
	Share     shaper.Rate `json:"share,omitempty"` // of a clustered rate

	QueueWait       float64 `json:"queue_wait"` // the mean, in the last second
	QueuedBytes     int     `json:"queued_bytes"`
	QueuedDatagrams int     `json:"queued_datagrams"`
	WaitingStreams  int     `json:"waiting_connections"`

	Datagrams int64            `json:"datagrams,omitempty"`
	Dropped   int64            `json:"dropped"`
	Drops     map[string]int64 `json:"drops,omitempty"`
}

// A Rule is one with a name.
type Rule struct {
	Target
	Due       bool  `json:"due"`
	UpBytes   int64 `json:"up_bytes"`
	DownBytes int64 `json:"down_bytes"`
}

// A Link is one link.
type Link struct {
	Shaped
	Proxies []string `json:"proxies"`
}

// A Proxy is one proxy.
type Proxy struct {
	Shaped
	Protocol  string     `json:"protocol"`
	Listen    string     `json:"listen"`
	PortError string     `json:"port_error,omitempty"`
	Upstreams []Upstream `json:"upstreams"`
	Link      string     `json:"link,omitempty"`

	Connections int              `json:"connections"`
	Flows       int              `json:"flows"`
	Opened      int64            `json:"opened"`
	Failed      int64            `json:"failed"`
	Refused     int64            `json:"refused"`
	Refusals    map[string]int64 `json:"refusals,omitempty"`
	Clients     []Client         `json:"clients"`
}

// An Upstream is one of a proxy's.
type Upstream struct {
	Address  string `json:"address"`
	Failures int64  `json:"failures"`
	Failing  bool   `json:"failing"`
}

// A Client is one of a proxy's busiest.
type Client struct {
	Name        string      `json:"name"`
	UpRate      shaper.Rate `json:"up_rate"`
	DownRate    shaper.Rate `json:"down_rate"`
	Connections int         `json:"connections"`
}

// Shaped yields the links, and then the proxies.
func (s *Status) Shaped() iter.Seq[*Shaped] {
	var all []*Shaped
	for i := range s.Links {
		all = append(all, &s.Links[i].Shaped)
	}
	for i := range s.Proxies {
		all = append(all, &s.Proxies[i].Shaped)
	}
	return slices.Values(all)
}

// Targets yields the same, each followed by its named rules.
func (s *Status) Targets() iter.Seq[Target] {
	var all []Target
	for shaped := range s.Shaped() {
		all = append(all, shaped.Target)
		for _, r := range shaped.Rules {
			all = append(all, r.Target)
		}
	}
	return slices.Values(all)
}

// status lists up to limit of the links that are wanted, and of the proxies, by name.
func (s *Service) status(limit int, wanted func(config.Target) bool) Status {
	now := s.Snapshot()
	status := Status{
		Version: s.options.Version, Time: time.Now(), Started: s.started, Stopping: s.Stopping(), Reload: *s.reloads.Load(),
		Memory: now.Memory, MemoryLimit: now.MemoryLimit, Draining: now.Draining, Cluster: (*Cluster)(now.Cluster), Proxies: []Proxy{}, Links: []Link{},
		DroppedLogLines: s.DroppedLogLines(),
	}
	for _, name := range slices.Sorted(maps.Keys(now.Links)) {
		if t := (config.Target{Link: true, Name: name}); len(status.Links) < limit && wanted(t) {
			status.Links = append(status.Links, Link{newShaped(t, now.Links[name].Shaped), now.Links[name].Proxies})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(now.Proxies)) {
		if t := (config.Target{Name: name}); len(status.Proxies) < limit && wanted(t) {
			status.Proxies = append(status.Proxies, newProxy(t, now.Proxies[name], s.Busiest(name, busiestClients)))
		}
	}
	status.Omitted = len(now.Links) + len(now.Proxies) - len(status.Links) - len(status.Proxies)
	return status
}

func newProxy(t config.Target, s proxy.Status, clients []proxy.Client) Proxy {
	p := Proxy{
		Shaped: newShaped(t, s.Shaped), Protocol: s.Config.Protocol.String(), Listen: s.Addr, Link: s.Config.Link,
		Connections: s.Connections, Flows: s.Flows, Opened: s.Opened, Failed: s.Failed,
		Refused: s.Refusals.Total(), Refusals: aboveZero(s.Refusals.All()), Clients: []Client{},
	}
	if s.PortError != nil {
		p.PortError = s.PortError.Error()
	}
	p.Up.delivered(s.Up)
	p.Down.delivered(s.Down)
	if s.Upstreams == nil {
		p.Upstreams = []Upstream{{Address: config.Forward}}
	}
	for _, u := range s.Upstreams {
		p.Upstreams = append(p.Upstreams, Upstream(u))
	}
	for _, c := range clients {
		p.Clients = append(p.Clients, Client{c.Name, c.Rate.Up, c.Rate.Down, c.Connections})
	}
	return p
}

func (t *Traffic) delivered(counted listener.Traffic) {
	t.Bytes, t.Datagrams, t.Dropped, t.Drops = counted.Bytes, counted.Delivered, counted.Drops.Total(), aboveZero(counted.Drops.All())
}

func aboveZero(counts iter.Seq2[string, int64]) map[string]int64 {
	all := maps.Collect(counts)
	maps.DeleteFunc(all, func(_ string, n int64) bool { return n == 0 })
	return all
}

func newShaped(t config.Target, s proxy.Shaped) Shaped {
	shaped := Shaped{Target: newTarget(t, s.InForce, s.Overrides), Up: newTraffic(s.Usage.Up), Down: newTraffic(s.Usage.Down), Rules: []Rule{}}
	shaped.Settings.Profile = s.Profile
	for _, r := range s.Rules {
		t.Rule = r.Name
		rule := Rule{newTarget(t, r.InForce, r.Overrides), r.Due, r.Bytes.Up, r.Bytes.Down}
		rule.Name = r.Name
		shaped.Rules = append(shaped.Rules, rule)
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
	target := Target{Name: t.Name, Target: t.String(), Settings: Settings{Up: newShaping(inForce.Up), Down: newShaping(inForce.Down)}, Overrides: []Override{}}
	for _, o := range overrides {
		target.Overrides = append(target.Overrides, Override{o.Key(), o.Value(), o.Until})
	}
	return target
}

func newShaping(s config.Shaping) Shaping {
	return Shaping{config.FormatLimits(s), s.LinkLimits().Limit().Rate, s.ClientRate, s.ConnectionRate, s.Delay.Seconds(), s.Loss, config.FormatState(s.State)}
}
