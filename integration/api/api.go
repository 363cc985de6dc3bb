// Package api declares the answers of the admin API, as any client would from docs/api.md.
package api

import "time"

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

// A Cluster is a cluster's state.
type Cluster struct {
	Name      string   `json:"name"`
	Redis     string   `json:"redis"`
	Connected bool     `json:"connected"`
	Error     string   `json:"error,omitempty"`
	Instances int      `json:"instances"`
	Buckets   int      `json:"buckets"`
	Failures  int64    `json:"failures"`
	Lower     []string `json:"lower,omitempty"`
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
	Summary        string  `json:"summary"`
	Rate           float64 `json:"rate"`
	ClientRate     float64 `json:"client_rate"`
	ConnectionRate float64 `json:"connection_rate"`
	Delay          float64 `json:"delay"`
	Loss           float64 `json:"loss"`
	State          string  `json:"state"`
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
	Rate float64 `json:"rate"` // delivered in the last second
	// Discarded is what passed the limit in the last second, and was then lost or blackholed.
	Discarded float64 `json:"discarded"`
	Bytes     int64   `json:"bytes"`
	Share     float64 `json:"share,omitempty"` // of a clustered rate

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
	Name        string  `json:"name"`
	UpRate      float64 `json:"up_rate"`
	DownRate    float64 `json:"down_rate"`
	Connections int     `json:"connections"`
}

// Reloads says how reloading has gone. Before the first, it is about the start.
type Reloads struct {
	Possible  bool      `json:"possible"`
	OK        bool      `json:"ok"`
	Time      time.Time `json:"time"`
	Error     string    `json:"error,omitempty"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
}

// A Failure is the body of an error.
type Failure struct {
	Message string `json:"error"`
	// Key is that of the first problem.
	Key      string    `json:"key,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// A Problem is a mistake in one key.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Key     string `json:"key,omitempty"`
	Problem string `json:"problem"`
}
