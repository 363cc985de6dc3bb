package sock

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxSendMessages is the most messages that one sendmmsg call writes. A message is a single
	// datagram or a GSO batch.
	maxSendMessages = 64

	// These are the limits on a GSO batch in Linux 4.18, which introduced UDP_SEGMENT.
	maxGSOSegments = 64
	maxGSOBytes    = 65507
)

// sendmmsgArgs holds the headers for a sendmmsg call.
type sendmmsgArgs struct {
	headers  [maxSendMessages]mmsghdr
	controls [maxSendMessages][controlSize]byte
	vectors  [8 * maxGSOSegments]unix.Iovec
	address  sockaddr
}

var sendmmsgPool = sync.Pool{New: func() any { return new(sendmmsgArgs) }}

// send sends as many of the leading datagrams as fit in one sendmmsg call. Datagrams of up to
// maxSegment bytes are combined into GSO batches. It either sends at least one datagram or returns an
// error.
func (args *sendmmsgArgs) send(fd int, to Peer, datagrams [][]byte, maxSegment int) (sent Sent, errno unix.Errno) {
	var addressSize uint32
	if to.Remote.IsValid() {
		addressSize = args.address.set(to.Remote)
	}
	count, used := 0, 0
	for ; count < maxSendMessages && used < len(datagrams) && used+maxGSOSegments <= len(args.vectors); count++ {
		batch := nextGSOBatch(datagrams[used:], maxSegment)
		for i, d := range batch {
			args.vectors[used+i].Base = unsafe.SliceData(d)
			args.vectors[used+i].SetLen(len(d))
		}
		control := appendSource(args.controls[count][:0], to.Local)
		if len(batch) > 1 {
			control = appendMessage(control, unix.IPPROTO_UDP, unix.UDP_SEGMENT, uint16(len(batch[0])))
		}
		h := &args.headers[count]
		*h = mmsghdr{Msghdr: unix.Msghdr{Iov: &args.vectors[used], Control: unsafe.SliceData(control)}}
		h.SetIovlen(len(batch))
		h.SetControllen(len(control))
		if addressSize > 0 {
			h.Name, h.Namelen = (*byte)(unsafe.Pointer(&args.address)), addressSize
		}
		used += len(batch)
	}

	var n int
	for range maxSendAttempts {
		if n, errno = mmsg(unix.SYS_SENDMMSG, fd, args.headers[:count]); errno == 0 || errno == unix.EAGAIN {
			break
		}
	}
	for i := range n {
		sent.Datagrams += int(args.headers[i].Iovlen)
		sent.Bytes += int(args.headers[i].size)
	}
	// The pool must not keep the caller's datagrams alive.
	clear(args.vectors[:used])
	return sent, errno
}

// nextGSOBatch returns the leading datagrams that can be sent as one message. UDP_SEGMENT requires
// them to have the same size, except that the last may be shorter. An empty datagram is always sent
// alone.
func nextGSOBatch(datagrams [][]byte, maxSegment int) [][]byte {
	segment := len(datagrams[0])
	n, size := 1, segment
	for segment <= maxSegment && n < min(len(datagrams), maxGSOSegments) && len(datagrams[n-1]) == segment {
		next := len(datagrams[n])
		size += next
		if next == 0 || next > segment || size > maxGSOBytes {
			break
		}
		n++
	}
	return datagrams[:n]
}
