package sock

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	outboxSize = 64 // messages

	// The kernel's limits on a train, in its oldest version with UDP_SEGMENT.
	maxTrainLength = 64
	maxTrainBytes  = 65507
)

// An outbox is the room for one sendmmsg.
type outbox struct {
	headers  [outboxSize]message
	controls [outboxSize][controlSize]byte
	vectors  [8 * maxTrainLength]unix.Iovec
	address  sockaddr
}

var outboxes = sync.Pool{New: func() any { return new(outbox) }}

// send sends some leading datagrams, in trains if they are no larger than
// maxSegment. It either sends at least one, or returns an error.
func (out *outbox) send(fd int, to Peer, datagrams [][]byte, maxSegment int) (sent Sent, errno unix.Errno) {
	var addressSize uint32
	if to.Remote.IsValid() {
		addressSize = out.address.set(to.Remote)
	}
	count, used := 0, 0
	for ; count < outboxSize && used < len(datagrams) && used+maxTrainLength <= len(out.vectors); count++ {
		train := nextTrain(datagrams[used:], maxSegment)
		for i, d := range train {
			out.vectors[used+i].Base = unsafe.SliceData(d)
			out.vectors[used+i].SetLen(len(d))
		}
		control := appendSource(out.controls[count][:0], to.Local)
		if len(train) > 1 {
			control = appendMessage(control, unix.IPPROTO_UDP, unix.UDP_SEGMENT, uint16(len(train[0])))
		}
		h := &out.headers[count]
		*h = message{Msghdr: unix.Msghdr{Iov: &out.vectors[used], Control: unsafe.SliceData(control)}}
		h.SetIovlen(len(train))
		h.SetControllen(len(control))
		if addressSize > 0 {
			h.Name, h.Namelen = (*byte)(unsafe.Pointer(&out.address)), addressSize
		}
		used += len(train)
	}

	var n int
	for range sendTries {
		if n, errno = messages(unix.SYS_SENDMMSG, fd, out.headers[:count]); errno == 0 || errno == unix.EAGAIN {
			break
		}
	}
	for i := range n {
		sent.Datagrams += int(out.headers[i].Iovlen)
		sent.Bytes += int(out.headers[i].size)
	}
	clear(out.vectors[:used])
	return sent, errno
}

// nextTrain returns the leading datagrams that can go as one message: all of
// one size, but for a shorter last one. An empty datagram always goes alone.
func nextTrain(datagrams [][]byte, maxSegment int) [][]byte {
	segment := len(datagrams[0])
	n, size := 1, segment
	for segment <= maxSegment && n < min(len(datagrams), maxTrainLength) && len(datagrams[n-1]) == segment {
		next := len(datagrams[n])
		if size += next; next == 0 || next > segment || size > maxTrainBytes {
			break
		}
		n++
	}
	return datagrams[:n]
}
