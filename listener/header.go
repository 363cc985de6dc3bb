package listener

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/weir/weir/internal/sock"
	"github.com/weir/weir/listener/internal/forward"
)

// headerTime is how long a PROXY header may take. The protocol asks for at least
// 3 s, which covers a lost segment.
const headerTime = 5 * time.Second

// An origin is where a connection comes from and was made to, which behind a
// load balancer are not its own addresses.
type origin struct {
	from  netip.AddrPort
	to    netip.AddrPort // zero for the connection's own
	early []byte         // read with the header, and meant for the upstream
}

// readHeader returns the origin that a PROXY header gives. The error for a sender
// that leaves without a word is [forward.ErrSilent].
func readHeader(ctx context.Context, client *net.TCPConn, patience time.Duration) (origin, error) {
	_ = client.SetReadDeadline(time.Now().Add(patience)) // closed: the read says so
	defer context.AfterFunc(ctx, func() { _ = client.SetReadDeadline(time.Now()) })()
	o, in := origin{from: sock.AddrPort(client.RemoteAddr())}, bufio.NewReaderSize(client, 256)

	if _, err := in.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return o, forward.ErrSilent
	}
	awaitLine(in)
	header, err := proxyproto.Read(in)
	if err != nil {
		return o, fmt.Errorf("%s is in accept_proxy_protocol, and sent no valid header: %w", o.from.Addr(), err)
	}
	// Any other is the sender's own connection, such as a health check.
	if from, to, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		o.from, o.to = sock.AddrPort(from), sock.AddrPort(to)
	}
	o.early, _ = in.Peek(in.Buffered()) // they are there
	return o, client.SetReadDeadline(time.Time{})
}

// awaitLine reads to the end of a header of version 1, which the library takes
// only in one piece.
func awaitLine(in *bufio.Reader) {
	for {
		got, _ := in.Peek(in.Buffered())
		if !bytes.HasPrefix(proxyproto.SIGV1, got[:min(len(got), len(proxyproto.SIGV1))]) || bytes.Contains(got, []byte("\n")) {
			return
		}
		if _, err := in.Peek(len(got) + 1); err != nil {
			return
		}
	}
}

// header returns the PROXY header that tells an upstream of the origin.
func (o origin) header(version byte) ([]byte, error) {
	to := o.to
	if from := o.from.Addr(); from.Is4() && !to.Addr().Is4() { // a header has one family
		to = netip.AddrPortFrom(netip.IPv4Unspecified(), to.Port())
	} else if !from.Is4() && to.Addr().Is4() {
		to = netip.AddrPortFrom(netip.IPv6Unspecified(), to.Port())
	}
	return proxyproto.HeaderProxyFromAddrs(version, net.TCPAddrFromAddrPort(o.from), net.TCPAddrFromAddrPort(to)).Format()
}
