package sock

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	inboxSize = 64 // messages
	// slotSize holds any datagram or train. The odd 2 KiB keep the slots' first
	// bytes from falling on the same cache lines.
	slotSize = 66 << 10
)

// An inbox is the room for one recvmmsg. Only the pages that datagrams touch
// become resident.
type inbox struct {
	headers   [inboxSize]message
	vectors   [inboxSize]unix.Iovec
	addresses [inboxSize]sockaddr
	controls  [inboxSize][controlSize]byte
	data      []byte
	dirty     int      // headers that the kernel has written to
	run       [][]byte // datagrams from one peer
}

// A haul is what one read brought.
type haul struct{ messages, bytes int }

func newInbox() *inbox {
	in := &inbox{data: make([]byte, inboxSize*slotSize), dirty: inboxSize}
	for i := range in.headers {
		in.vectors[i].Base = &in.data[i*slotSize]
		in.vectors[i].SetLen(slotSize)
		h := &in.headers[i]
		h.Name, h.Iov, h.Control = (*byte)(unsafe.Pointer(&in.addresses[i])), &in.vectors[i], &in.controls[i][0]
		h.SetIovlen(1)
	}
	return in
}

func (in *inbox) fill(fd int) (got haul, errno unix.Errno) {
	for i := range in.dirty {
		in.headers[i].Namelen = unix.SizeofSockaddrInet6
		in.headers[i].SetControllen(controlSize)
	}
	got.messages, errno = messages(unix.SYS_RECVMMSG, fd, in.headers[:])
	in.dirty = got.messages
	for i := range got.messages {
		got.bytes += int(in.headers[i].size)
	}
	return got, errno
}

// deliver splits the first n messages into datagrams, and hands them over in
// runs from the same peer.
func (in *inbox) deliver(n int, dialed bool, r Receiver) {
	var peer Peer
	var hopLimit int
	run := in.run[:0]
	for i := range n {
		h := &in.headers[i]
		info := parseControl(in.controls[i][:h.Controllen])
		if !dialed {
			from := Peer{Remote: in.addresses[i].get(), Local: info.local}
			if from != peer && len(run) > 0 {
				r.Receive(peer, hopLimit, run)
				run = run[:0]
			}
			peer = from
		}
		if len(run) == 0 {
			hopLimit = info.hopLimit
		}
		data, segment := in.data[i*slotSize:][:h.size], info.segment
		for segment > 0 && len(data) > segment {
			run, data = append(run, data[:segment]), data[segment:]
		}
		run = append(run, data)
	}
	if len(run) > 0 {
		r.Receive(peer, hopLimit, run)
	}
	in.run = run
}
