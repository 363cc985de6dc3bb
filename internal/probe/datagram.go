package probe

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// HeaderSize is the least size of a numbered datagram: its number and its time.
const HeaderSize = 16

// epoch is what those times count from, so both ends must be in one process.
var epoch = time.Now()

// A Sender sends numbered datagrams at a steady pace.
type Sender struct {
	Size      int
	PerSecond float64
	// Ahead is how many go at once at the start, to spend a burst.
	Ahead int
	// Train is how many go in one write, for a socket that cuts them apart.
	Train int
	// Spin spaces the datagrams evenly, at the cost of a core. Otherwise those of
	// each millisecond go together.
	Spin bool
}

// Send writes to w until ctx is done, and returns how many datagrams it took.
func (s Sender) Send(ctx context.Context, w io.Writer) (sent int64) {
	train := max(1, s.Train)
	buf := make([]byte, s.Size*train)
	start := time.Now()
	for tried := -s.Ahead; ctx.Err() == nil; {
		if early := time.Duration(float64(tried)/s.PerSecond*float64(time.Second)) - time.Since(start); early > 0 {
			if !s.Spin {
				time.Sleep(min(early, 10*time.Millisecond))
			}
			continue
		}
		now := time.Since(epoch)
		for i := range train {
			binary.BigEndian.PutUint64(buf[i*s.Size:], uint64(sent)+uint64(i))
			binary.BigEndian.PutUint64(buf[i*s.Size+8:], uint64(now))
		}
		if _, err := w.Write(buf); err == nil {
			sent += int64(train)
		}
		tried += train
	}
	return sent
}

// WriterTo returns a writer of datagrams from socket to one address.
func WriterTo(socket *net.UDPConn, to netip.AddrPort) io.Writer { return addressed{socket, to} }

type addressed struct {
	socket *net.UDPConn
	to     netip.AddrPort
}

func (a addressed) Write(p []byte) (int, error) { return a.socket.WriteToUDPAddrPort(p, a.to) }

// ReadDatagrams calls f with each datagram until the socket is closed.
func ReadDatagrams(socket *net.UDPConn, f func(from netip.AddrPort, datagram []byte)) {
	buf := make([]byte, 64<<10)
	for {
		n, from, err := socket.ReadFromUDPAddrPort(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err == nil {
			f(from, buf[:n])
		}
	}
}

// A Tally checks the datagrams of one [Sender]. The zero value is ready, and is
// safe for concurrent use.
type Tally struct {
	Meter

	counting  sync.Mutex
	count     int64
	next      uint64
	misplaced int64
	waits     []time.Duration
}

// Take records a datagram of a sender whose Size is size, or a train of them.
func (t *Tally) Take(data []byte, size int) {
	t.Add(len(data))
	t.counting.Lock()
	defer t.counting.Unlock()
	for d := range slices.Chunk(data, size) {
		number := binary.BigEndian.Uint64(d)
		t.count++
		if number < t.next {
			t.misplaced++
		}
		t.next = number + 1
	}
	t.waits = append(t.waits, time.Since(epoch)-time.Duration(binary.BigEndian.Uint64(data[8:])))
}

// Counts returns how many datagrams came, and how many of them came twice or
// after a later one.
func (t *Tally) Counts() (received, misplaced int64) {
	t.counting.Lock()
	defer t.counting.Unlock()
	return t.count, t.misplaced
}

// Wait returns the time in transit that the share q of the reads stayed within.
func (t *Tally) Wait(q float64) time.Duration {
	t.counting.Lock()
	defer t.counting.Unlock()
	return Quantile(t.waits, q)
}

// Quantile returns the value that the share q of values stays within, or zero
// if there are none. It sorts them.
func Quantile[T ~int64 | ~float64](values []T, q float64) T {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[min(int(q*float64(len(values))), len(values)-1)]
}
