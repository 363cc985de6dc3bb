// Package shaper limits the rate of streams and datagrams, and divides that rate
// fairly among them.
//
//	down := shaper.New(shaper.Settings{Rate: 100 * shaper.Mbit, ClientRate: 20 * shaper.Mbit})
//	http.Serve(shaper.NewListener(listener, nil, down), handler)
//
// A [Shaper] limits traffic in one direction. [NewConn], [NewListener], [Shaper.Reader]
// and [Shaper.Writer] wrap the standard interfaces, and block until data may pass. They
// are built on [Stream], which never blocks. [Flow] is the equivalent for datagrams.
//
// # The tree
//
// Limits form a hierarchical token bucket. In this package a flow is any leaf of the
// tree, whether a Stream or a Flow.
//
//	Link (optional)           LinkSettings.Rate
//	├── Shaper                Settings.Rate, PacketRate
//	│   ├── client            Settings.ClientRate, ClientPacketRate
//	│   │   ├── Stream        Settings.ConnectionRate
//	│   │   └── Flow          Settings.ConnectionRate
//	│   └── client ...
//	└── Shaper ...
//
// A node has a bucket for each rate that is set. Data passes at once, within the caller's
// own call, if every bucket from its flow up to the root has enough tokens. Otherwise the
// data waits in the flow's FIFO, and the bucket that lacks tokens is throttled until a
// timer fires. A Flow queues copies of its datagrams. A Stream queues only a claim, which
// is a number of bytes, and the bytes themselves stay with the sender.
//
// # The algorithms
//
//   - Start-time fair queueing chooses the next flow: first among the shapers on a link,
//     then among a shaper's clients, then among a client's flows.
//   - Sparse-flow priority, as in fq_codel, lets a flow under its fair share overdraw a
//     throttled bucket by one MTU, so that a keystroke does not wait behind a download.
//   - Longest-queue drop makes the heaviest flow lose a datagram when a queue is full.
//   - A dynamic threshold divides the memory for queued datagrams. See [queue.Account].
//
// # The rate bound
//
// From any moment at which a bucket is idle, the bucket passes at most
//
//	burst + rate × time + one datagram or 1500 bytes.
//
// A bucket is idle when nothing is queued below it, and the data that it last released
// has had time to be sent at its rate. An interval that starts at any other moment may
// also contain one quantum for each waiting stream, and up to 100 ms of traffic that
// makes up for a late timer. A quantum is the number of bytes that a stream is granted
// at once.
//
// # The files
//
// To follow data through the package, read stream.go or flow.go, then serve.go, then
// scheduler.go.
//
//   - settings.go, limits.go: the settings, and the limits that they give each level.
//   - link.go, shaper.go, client.go, leaf.go: the four levels of the tree.
//   - node.go: what all levels have in common.
//   - stream.go, flow.go: the two kinds of leaf.
//   - serve.go: passing, queueing, serving and dropping data.
//   - scheduler.go, alarm.go: the lock, the timer heap and the ready list.
//   - bucket.go, tokenbucket.go: a bucket in the tree, and its arithmetic.
//   - quantum.go: how much a stream is granted at once, and how many tokens a bucket waits for.
//   - trace.go, trace_builder.go: rates that follow a recorded trace.
//   - pool.go: limits that are divided among several processes.
//   - counters.go, window.go: statistics, and estimates for sizing TCP's receive window.
//   - conn.go, io.go, pacer.go: the blocking wrappers.
package shaper
