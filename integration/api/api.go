// Package api declares the responses of the admin API for the integration tests. It follows
// docs/api.md and shares no types with the server, as with any other client.
package api

import "time"

// A Status is the response of GET /api/v1/status. Rates are in bytes per second, and a limit
// of zero means unlimited. Durations are in seconds.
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
	Omitted int     `json:"omitted"` // The request's match or limit left out this many entries.
}

// A Cluster describes the instance's view of its cluster.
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

// A Target holds the fields that proxies, links and named rules have in common.
type Target struct {
	Name      string     `json:"name"`
	Target    string     `json:"target"` // This is the name that weir set accepts.
	Settings  Settings   `json:"settings"`
	Overrides []Override `json:"overrides"`
}

// Settings holds the shaping that is in force.
type Settings struct {
	Profile string  `json:"profile,omitempty"`
	Up      Shaping `json:"up"`
	Down    Shaping `json:"down"`
}

// Shaping holds the settings of one direction.
type Shaping struct {
	Summary        string  `json:"summary"`
	Rate           float64 `json:"rate"`
	ClientRate     float64 `json:"client_rate"`
	ConnectionRate float64 `json:"connection_rate"`
	Delay          float64 `json:"delay"`
	Loss           float64 `json:"loss"`
	State          string  `json:"state"`
}

// An Override is a key that was set at run time, in place of its value in the configuration.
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

// Traffic holds the counters of one direction.
type Traffic struct {
	Rate float64 `json:"rate"` // This was delivered in the last second.
	// Discarded is the rate of the data that passed the limit in the last second, and was then lost or blackholed.
	Discarded float64 `json:"discarded"`
	Bytes     int64   `json:"bytes"`
	Share     float64 `json:"share,omitempty"` // This is the instance's share of a clustered rate.

	QueueWait       float64 `json:"queue_wait"` // This is the mean over the last second.
	QueuedBytes     int     `json:"queued_bytes"`
	QueuedDatagrams int     `json:"queued_datagrams"`
	WaitingStreams  int     `json:"waiting_connections"`

	Datagrams int64            `json:"datagrams,omitempty"`
	Dropped   int64            `json:"dropped"`
	Drops     map[string]int64 `json:"drops,omitempty"`
}

// A Rule is the status of a named rule.
type Rule struct {
	Target
	Due       bool  `json:"due"`
	UpBytes   int64 `json:"up_bytes"`
	DownBytes int64 `json:"down_bytes"`
}

// A Link is the status of a link.
type Link struct {
	Shaped
	Proxies []string `json:"proxies"`
}

// A Proxy is the status of a proxy.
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

// An Upstream is the status of one of a proxy's upstreams.
type Upstream struct {
	Address  string `json:"address"`
	Failures int64  `json:"failures"`
	Failing  bool   `json:"failing"`
}

// A Client is one of a proxy's busiest clients.
type Client struct {
	Name        string  `json:"name"`
	UpRate      float64 `json:"up_rate"`
	DownRate    float64 `json:"down_rate"`
	Connections int     `json:"connections"`
}

// Reloads describes the latest reload, or the start if there has been no reload, and counts all reloads.
type Reloads struct {
	Possible  bool      `json:"possible"`
	OK        bool      `json:"ok"`
	Time      time.Time `json:"time"`
	Error     string    `json:"error,omitempty"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
}

// A Failure is the body of an error response.
type Failure struct {
	Message string `json:"error"`
	// Key is the key of the first problem.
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
