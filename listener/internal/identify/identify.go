// Package identify finds out where a TCP connection really comes from. Behind a load balancer,
// that is given by a header of the PROXY protocol and not by the socket's addresses.
package identify

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/weir/weir/internal/sock"
)

// HeaderTimeout is how long a sender may take over its PROXY header. The protocol's
// specification asks for at least 3 s, which covers one retransmission.
const HeaderTimeout = 5 * time.Second

// Info is what is known about a connection before any policy is applied.
type Info struct {
	Source netip.AddrPort
	// Destination is the address that the client connected to. It is zero if that is the
	// socket's own local address.
	Destination netip.AddrPort
	// Early holds the bytes that were read along with a header, and are meant for the upstream.
	Early []byte
}

// ReadHeader reads a PROXY header of version 1 or 2. It returns [io.EOF] if the sender
// closes the connection without sending anything, as a health check may.
func ReadHeader(ctx context.Context, conn *net.TCPConn, timeout time.Duration) (Info, error) {
	_ = conn.SetReadDeadline(time.Now().Add(timeout)) // If conn is closed, the read reports that.
	stop := context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })
	defer stop()
	info, in := Info{Source: sock.AddrPort(conn.RemoteAddr())}, bufio.NewReaderSize(conn, 256)

	if _, err := in.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return info, io.EOF
	}
	bufferV1Header(in)
	header, err := proxyproto.Read(in)
	if err != nil {
		return info, fmt.Errorf("%s is in accept_proxy_protocol, and sent no valid header: %v", info.Source.Addr(), err) //nolint:errorlint // a truncated header must not match io.EOF
	}
	// A LOCAL or UNKNOWN header marks the load balancer's own connection.
	if source, destination, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		info.Source, info.Destination = sock.AddrPort(source), sock.AddrPort(destination)
	}
	info.Early, _ = in.Peek(in.Buffered()) // Peeking at buffered bytes cannot fail.
	return info, conn.SetReadDeadline(time.Time{})
}

// bufferV1Header waits until a version 1 header is completely in the buffer, because
// package proxyproto fails on one that arrives in pieces.
func bufferV1Header(in *bufio.Reader) {
	for {
		got, _ := in.Peek(in.Buffered())
		mayBeV1 := bytes.HasPrefix(proxyproto.SIGV1, got[:min(len(got), len(proxyproto.SIGV1))])
		if !mayBeV1 || bytes.Contains(got, []byte("\n")) {
			return
		}
		if _, err := in.Peek(len(got) + 1); err != nil {
			return
		}
	}
}

// Header returns the PROXY header that passes info on to an upstream. conn is the client's connection.
func (info Info) Header(version byte, conn sock.Conn) []byte {
	to := info.Destination
	if !to.IsValid() {
		to = conn.Local()
	}
	// Both addresses of a header must be of one IP version.
	if from := info.Source.Addr(); from.Is4() && !to.Addr().Is4() {
		to = netip.AddrPortFrom(netip.IPv4Unspecified(), to.Port())
	} else if !from.Is4() && to.Addr().Is4() {
		to = netip.AddrPortFrom(netip.IPv6Unspecified(), to.Port())
	}
	header := proxyproto.HeaderProxyFromAddrs(version, net.TCPAddrFromAddrPort(info.Source), net.TCPAddrFromAddrPort(to))
	text, _ := header.Format() // It fails only for mixed IP versions.
	return text
}
