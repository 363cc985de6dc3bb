package sock

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxRecvMessages is the most messages that one recvmmsg call reads. A message is a single
	// datagram or, with UDP_GRO, a GSO batch.
	maxRecvMessages = 64
	// messageBufferSize is enough for any message. The 2 KiB beyond 64 KiB keep the first bytes of the
	// buffers from all mapping to the same CPU cache sets.
	messageBufferSize = 66 << 10
)

// recvmmsgArgs holds the headers and buffers for a recvmmsg call. Each poller has one, which all of
// its sockets use. Only the pages that datagrams are written to become resident.
type recvmmsgArgs struct {
	headers   [maxRecvMessages]mmsghdr
	vectors   [maxRecvMessages]unix.Iovec
	addresses [maxRecvMessages]sockaddr
	controls  [maxRecvMessages][controlSize]byte
	data      []byte
	dirty     int      // The number of headers whose length fields must be reset before the next call.
	run       [][]byte // Scratch space for deliver.
}

// A batchSize is the amount of data that recvmmsg returned.
type batchSize struct{ messages, bytes int }

func newRecvmmsgArgs() *recvmmsgArgs {
	args := &recvmmsgArgs{data: make([]byte, maxRecvMessages*messageBufferSize), dirty: maxRecvMessages}
	for i := range args.headers {
		args.vectors[i].Base = &args.data[i*messageBufferSize]
		args.vectors[i].SetLen(messageBufferSize)
		h := &args.headers[i]
		h.Name, h.Iov, h.Control = (*byte)(unsafe.Pointer(&args.addresses[i])), &args.vectors[i], &args.controls[i][0]
		h.SetIovlen(1)
	}
	return args
}

// recv reads up to maxRecvMessages messages from the socket.
func (args *recvmmsgArgs) recv(fd int) (got batchSize, errno unix.Errno) {
	for i := range args.dirty {
		args.headers[i].Namelen = unix.SizeofSockaddrInet6
		args.headers[i].SetControllen(controlSize)
	}
	got.messages, errno = mmsg(unix.SYS_RECVMMSG, fd, args.headers[:])
	args.dirty = got.messages
	for i := range got.messages {
		got.bytes += int(args.headers[i].size)
	}
	return got, errno
}

// deliver splits the first n messages into datagrams. It calls r.Receive once for each run of
// consecutive datagrams from the same peer.
func (args *recvmmsgArgs) deliver(n int, dialed bool, r Receiver) {
	var peer Peer
	var hopLimit int
	run := args.run[:0]
	for i := range n {
		h := &args.headers[i]
		info := parseControl(args.controls[i][:h.Controllen])
		if !dialed {
			from := Peer{Remote: args.addresses[i].get(), Local: info.local}
			if from != peer && len(run) > 0 {
				r.Receive(peer, hopLimit, run)
				run = run[:0]
			}
			peer = from
		}
		if len(run) == 0 {
			hopLimit = info.hopLimit
		}
		data, segment := args.data[i*messageBufferSize:][:h.size], info.segment
		for segment > 0 && len(data) > segment {
			run = append(run, data[:segment])
			data = data[segment:]
		}
		run = append(run, data)
	}
	if len(run) > 0 {
		r.Receive(peer, hopLimit, run)
	}
	args.run = run
}
