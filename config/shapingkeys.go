package config

import (
	"slices"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// shapingKeys are the keys that can be set for each direction, in rules and in overrides.
var shapingKeys = slices.Concat(byteRateKeys, guaranteeKeys, packetRateKeys, bucketKeys, impairmentKeys)

var (
	overflows  = enum([]choice[shaper.Overflow]{{"drop", shaper.Drop}, {"drop-oldest", shaper.DropOldest}, {"reset", shaper.Reset}})
	cutEndings = enum([]choice[bool]{{"close", true}, {"reset", false}})
	states     = enum([]choice[fault.State]{
		{"open", fault.Open}, {"stall", fault.Stall}, {"blackhole", fault.Blackhole}, {"reset", fault.Reset}, {"refuse", fault.Refuse},
	})
)

var byteRateKeys = keyTable[Shaping]{
	{
		name: "rate", help: "the `RATE` of all connections together, like 10mbit or 1.5MB/s",
		value:   field(func(s *Shaping) *shaper.Rate { return &s.Rate }, rates).then(func(s *Shaping) { s.Trace = nil }),
		onLinks: true, wholeProxy: "use client_rate or connection_rate",
		show: func(s *Shaping) string { return formatByteBucket(s.levels().Total) }, defaultText: unlimited,
		summary:  func(s *Shaping) string { return formatByteLimit(s.levels().Total) },
		synonyms: "bandwidth bw bwlimit bitrate throughput throttle limit speed limit-rate rate-limit max-rate", common: true,
	},
	{
		name: "trace", help: "a Mahimahi trace `FILE`, in place of the rate",
		value:    pathField(func(s *Shaping) **shaper.Trace { return &s.Trace }, (*baseDir).trace, validTrace).then(func(s *Shaping) { s.Rate = 0 }),
		excludes: "rate", onLinks: true, wholeProxy: "use a separate proxy", unlisted: true,
	},
	{
		name: "client_rate", help: "the `RATE` of each client",
		value: field(func(s *Shaping) *shaper.Rate { return &s.ClientRate }, rates), perClient: true,
		show: func(s *Shaping) string { return formatByteBucket(s.levels().Client) }, defaultText: unlimited,
		summary: func(s *Shaping) string { return textIf(s.ClientRate > 0, formatRate(s.ClientRate)+" for each client") },
	},
	{
		name: "connection_rate", help: "the `RATE` of each connection or UDP flow",
		value: field(func(s *Shaping) *shaper.Rate { return &s.ConnectionRate }, rates),
		show:  func(s *Shaping) string { return formatByteBucket(s.levels().Connection) }, defaultText: unlimited,
		summary: func(s *Shaping) string {
			return textIf(s.ConnectionRate > 0, formatRate(s.ConnectionRate)+" for each connection")
		},
	},
}

var guaranteeKeys = keyTable[Shaping]{{
	name:  "guarantee",
	value: field(func(s *Shaping) *shaper.Rate { return &s.Guarantee }, guarantees),
	needs: needsLink, wholeProxy: "use a separate proxy",
	summary: func(s *Shaping) string { return textIf(s.Guarantee > 0, formatRate(s.Guarantee)+" guaranteed") },
}}

var packetRateKeys = keyTable[Shaping]{
	{
		name: "packet_rate", help: "the datagram rate of all flows together: a `COUNT/TIME` like 500/s",
		value: field(func(s *Shaping) *shaper.PacketRate { return &s.PacketRate }, packetRates),
		needs: needsUDP, wholeProxy: "use client_packet_rate",
		show: func(s *Shaping) string { return formatPacketBucket(s.levels().Total) }, defaultText: unlimited,
		summary: func(s *Shaping) string { return textIf(s.PacketRate > 0, formatPacketRate(s.PacketRate)) },
	},
	{
		name: "client_packet_rate", help: "the datagram rate of each client: a `COUNT/TIME`",
		value: field(func(s *Shaping) *shaper.PacketRate { return &s.ClientPacketRate }, packetRates),
		needs: needsUDP, perClient: true,
		show: func(s *Shaping) string { return formatPacketBucket(s.levels().Client) }, defaultText: unlimited,
		summary: func(s *Shaping) string {
			return textIf(s.ClientPacketRate > 0, formatPacketRate(s.ClientPacketRate)+" for each client")
		},
	},
}

// bucketKeys apply to the token bucket of every rate, and to the queue behind that bucket.
var bucketKeys = keyTable[Shaping]{
	{
		name: "packet_burst", help: "the `COUNT` of datagrams that may pass at once after an idle period (default 5ms of the rate, at least 1)",
		value: field(func(s *Shaping) *int { return &s.PacketBurst }, counts(maxCount)), needs: needsUDP, unlisted: true,
	},
	{
		name: "burst", help: "how much may pass at once after an idle period: a `SIZE` or a time (default 5ms, at least 1500B)",
		value: field(func(s *Shaping) *shaper.Amount { return &s.Burst }, bursts), onLinks: true, unlisted: true,
	},
	{
		name: "queue", help: "how much may wait behind each rate limit: a `SIZE`, a time or \"N packets\" (default 100ms, at least 15kB)",
		value: field(func(s *Shaping) *shaper.Amount { return &s.Queue }, queueLimits), onLinks: true, unlisted: true,
		synonyms: "buffer queue-size",
	},
	{
		name: "overflow", help: "the `POLICY` for a full queue: drop, drop-oldest or reset (default drop)",
		value: field(func(s *Shaping) *shaper.Overflow { return &s.Overflow }, overflows), defaultText: "drop",
	},
}

// impairmentKeys are the keys that package fault acts on. FormatLimits shows each by its name and value.
var impairmentKeys = keyTable[Shaping]{
	{
		name: "delay", help: "the one-way delay: a `TIME`",
		value:    field(func(s *Shaping) *time.Duration { return &s.Delay }, delays),
		synonyms: "latency lag rtt ping", common: true,
	},
	{
		name: "jitter", help: "vary the delay by up to this `TIME` either way, without reordering",
		value: field(func(s *Shaping) *time.Duration { return &s.Jitter }, delays),
	},
	{
		name: "connect_delay", help: "the `TIME` before a new TCP connection reaches the upstream (default 0; with a profile, the round trip)",
		value: field(func(s *Shaping) *time.Duration { return &s.ConnectDelay }, delays).then(func(s *Shaping) { s.NoConnectDelay = s.ConnectDelay == 0 }),
		needs: needsTCP,
		show:  func(s *Shaping) string { return textIf(s.setsConnectDelay(), s.ConnectDelay.String()) },
	},
	{
		name: "loss", help: "the `PERCENTAGE` of packets that are lost, like 1%; TCP loses no data, but slows and stalls",
		value:    field(func(s *Shaping) *fault.Probability { return &s.Loss }, percentages),
		synonyms: "packet-loss drop drop-rate loss-rate plr", common: true,
	},
	{
		name: "loss_burst", help: "the mean `LENGTH` of a run of losses (default: losses are independent)",
		value: field(func(s *Shaping) *float64 { return &s.LossBurst }, lossBursts),
	},
	{
		name: "duplicate", help: "the `PERCENTAGE` of datagrams that arrive twice",
		value: field(func(s *Shaping) *fault.Probability { return &s.Duplicate }, percentages), needs: needsUDP, synonyms: "dup",
	},
	{
		name: "reorder", help: "the `PERCENTAGE` of datagrams that arrive late",
		value: field(func(s *Shaping) *fault.Probability { return &s.Reorder }, percentages), needs: needsUDP,
	},
	{
		name: "reorder_delay", help: "how late a reordered datagram arrives: a `TIME` (default 20ms)",
		value: field(func(s *Shaping) *time.Duration { return &s.ReorderDelay }, upTo(maxDelay, aboveZero(ParseDuration))),
		needs: needsUDP, dependsOn: "reorder", defaultText: fault.DefaultReorderDelay.String(),
	},
	{
		name: "corrupt", help: "the `PERCENTAGE` of datagrams that have a bit flipped",
		value: field(func(s *Shaping) *fault.Probability { return &s.Corrupt }, percentages), needs: needsUDP,
	},
	{
		name: "state", help: "the `STATE` of the network: open, stall, blackhole, reset or refuse (default open)",
		value: field(func(s *Shaping) *fault.State { return &s.State }, states), common: true,
	},
	{
		name: "cut_after", help: "end each TCP connection after this `SIZE` or time",
		value: field(func(s *Shaping) *shaper.Amount { return &s.CutAfter }, cutPoints), needs: needsTCP,
	},
	{
		name: "cut_with", help: "the `ENDING` that --cut-after gives a connection: reset or close (default reset)",
		value: field(func(s *Shaping) *bool { return &s.CutCleanly }, cutEndings),
		needs: needsTCP, dependsOn: "cut_after", defaultText: "reset",
	},
	{
		name: "close_delay", help: "delay the close of a TCP connection by this `TIME`",
		value: field(func(s *Shaping) *time.Duration { return &s.CloseDelay }, delays), needs: needsTCP,
	},
	{
		name: "slice", help: "write TCP data in pieces of at most this `SIZE`",
		value: field(func(s *Shaping) *int64 { return &s.Slice }, notNegative(parseSize).shownBy(FormatSize)), needs: needsTCP,
	},
}
