package sock

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/buffer"
)

// A fakeSocket is a connection whose peer has sent its data and closed its socket. The first write is
// therefore answered with a reset, which each system reports in its own way.
type fakeSocket struct {
	// discardsUnread imitates Windows, where a reset discards unread data. Otherwise the socket
	// imitates macOS, which keeps the data.
	discardsUnread bool
	hasFIN         bool

	mu       sync.Mutex
	unread   bytes.Buffer
	wasReset bool
}

func (f *fakeSocket) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unread.Len() == 0 && f.wasReset {
		return 0, reset[0]
	}
	return f.unread.Read(p)
}

func (f *fakeSocket) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.wasReset {
		return 0, reset[0] // Linux would return EPIPE after a FIN.
	}
	if f.wasReset = true; f.discardsUnread {
		f.unread.Reset()
	}
	return len(p), nil
}

func (f *fakeSocket) disconnected() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.wasReset
}

func (f *fakeSocket) finAtRisk() bool        { return f.hasFIN && !f.disconnected() }
func (*fakeSocket) awaitReadable() error     { return nil }
func (*fakeSocket) pendingError() error      { return nil }
func (*fakeSocket) unacked() int             { return 0 }
func (*fakeSocket) limitWindow(int)          {}
func (*fakeSocket) roundTrip() time.Duration { return 0 }
func (*fakeSocket) closeWrite()              {}
func (*fakeSocket) Close(bool)               {}

// A fakeBudget grants every reservation, and counts the bytes that are reserved.
type fakeBudget struct{ used atomic.Int64 }

func (b *fakeBudget) Reserve(n int) bool {
	b.used.Add(int64(n))
	return true
}

func (b *fakeBudget) Release(n int) { b.used.Add(-int64(n)) }

// A wakeChannel is a Waker that a test can wait on.
type wakeChannel chan struct{}

func (w wakeChannel) Wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

func TestResetAfterFINLosesNoDataOnAnySystem(t *testing.T) {
	const size = 3 * buffer.DefaultSize
	for name, test := range map[string]struct {
		socket *fakeSocket
		want   Failure
	}{
		"Windows":              {&fakeSocket{discardsUnread: true, hasFIN: true}, BrokenPipe},
		"macOS":                {&fakeSocket{hasFIN: true}, BrokenPipe},
		"macOS, without a FIN": {&fakeSocket{}, Aborted},
	} {
		test.socket.unread.Write(make([]byte, size))
		memory, woken := new(fakeBudget), make(wakeChannel, 1)
		network := &portableNetwork{memory: memory}
		s := newPortableStream(network, test.socket, NoError, woken)
		for s.Failure() == NoError {
			s.Write([]byte("late"))
			<-woken
		}
		got := 0
		for n, ended := s.Pending(); !ended; n, ended = s.Pending() {
			if got += n; n == 0 {
				<-woken
			}
			s.Discard(n)
		}
		if got != size || s.Failure() != test.want {
			t.Errorf("%s: %d of %d bytes, and failure %d", name, got, size, s.Failure())
		}
		s.Close(false)
		if network.Close(); memory.used.Load() != 0 {
			t.Errorf("%s: %d bytes are still held", name, memory.used.Load())
		}
	}
}

func TestErrorSetMatchesByErrno(t *testing.T) {
	// These are Winsock's error numbers, which an errorSet holds on Windows.
	const wsaConnRefused, wsaConnReset = syscall.Errno(10061), syscall.Errno(10054)
	set := errorSet{wsaConnRefused}
	if wrapped := (&net.OpError{Err: os.NewSyscallError("connectex", wsaConnRefused)}); !set.has(wrapped) || set.has(wsaConnReset) || set.has(io.EOF) {
		t.Error("the set does not match by number")
	}
}

func TestAReplyAddressIsUnmappedAndKeepsItsInterface(t *testing.T) {
	for sentTo, want := range map[string]string{"::ffff:192.0.2.1": "192.0.2.1", "fe80::1": "fe80::1%7", "2001:db8::1": "2001:db8::1", "ff02::1": "invalid IP"} {
		if got := replyAddress(netip.MustParseAddr(sentTo), 7); got.String() != want {
			t.Errorf("what was sent to %s is answered from %s", sentTo, got)
		}
	}
}
