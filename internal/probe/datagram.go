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

// HeaderSize is the minimum size of a [Sender]'s datagram. The header holds a sequence number and the
// time of sending, in eight bytes each.
const HeaderSize = 16

// epoch is the origin of the times in datagram headers. The sender and the receiver must therefore be
// in the same process.
var epoch = time.Now()

// A Sender sends numbered datagrams at a constant rate.
type Sender struct {
	Size      int
	PerSecond float64
	// Ahead is the number of extra datagrams sent at the start, to use up a token bucket's burst.
	Ahead int
	// Batch is the number of datagrams in each write. More than one needs a socket with UDP_SEGMENT
	// (GSO).
	Batch int
	// Spin spaces the datagrams evenly by busy-waiting, which occupies a CPU core. Otherwise the
	// sender sleeps, and sends about a millisecond's worth of datagrams at a time.
	Spin bool
}

// Send writes datagrams to w until ctx is done, and returns the number written successfully.
func (s Sender) Send(ctx context.Context, w io.Writer) (sent int64) {
	batch := max(1, s.Batch)
	buf := make([]byte, s.Size*batch)
	start := time.Now()
	for attempted := -s.Ahead; ctx.Err() == nil; {
		due := time.Duration(float64(attempted) / s.PerSecond * float64(time.Second))
		if early := due - time.Since(start); early > 0 {
			if !s.Spin {
				time.Sleep(min(early, 10*time.Millisecond))
			}
			continue
		}
		now := time.Since(epoch)
		for i := range batch {
			binary.BigEndian.PutUint64(buf[i*s.Size:], uint64(sent)+uint64(i))
			binary.BigEndian.PutUint64(buf[i*s.Size+8:], uint64(now))
		}
		if _, err := w.Write(buf); err == nil {
			sent += int64(batch)
		}
		attempted += batch
	}
	return sent
}

// WriterTo returns a writer that sends each write as one datagram from socket to the address.
func WriterTo(socket *net.UDPConn, to netip.AddrPort) io.Writer {
	return writerFunc(func(p []byte) (int, error) { return socket.WriteToUDPAddrPort(p, to) })
}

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

// A Tally records the number, order and transit times of the datagrams from one [Sender]. The zero
// value is ready to use. A Tally is safe for concurrent use.
type Tally struct {
	Meter

	mu        sync.Mutex
	count     int64
	next      uint64
	reordered int64
	transits  []time.Duration
}

// Take records one read, which is a single datagram or a GSO batch. size is the sender's Size.
func (t *Tally) Take(data []byte, size int) {
	t.Add(len(data))
	t.mu.Lock()
	defer t.mu.Unlock()
	for d := range slices.Chunk(data, size) {
		number := binary.BigEndian.Uint64(d)
		t.count++
		if number < t.next {
			t.reordered++
		}
		t.next = number + 1
	}
	sentAt := time.Duration(binary.BigEndian.Uint64(data[8:]))
	t.transits = append(t.transits, time.Since(epoch)-sentAt)
}

// Counts returns the number of datagrams received, and how many of them were duplicates or out of
// order.
func (t *Tally) Counts() (received, reordered int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count, t.reordered
}

// Wait returns the q-quantile of the transit times, with one sample for each call to Take.
func (t *Tally) Wait(q float64) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Quantile(t.transits, q)
}

// Quantile returns the q-quantile of values, for q from 0 to 1, or zero if values is empty. It sorts
// values in place.
func Quantile[T ~int64 | ~float64](values []T, q float64) T {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[min(int(q*float64(len(values))), len(values)-1)]
}
