package forward

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/sock"
)

// From RFC 1928.
const (
	socksVersion = 5

	noAuthentication = 0
	noMethod         = 0xff

	commandConnect = 1

	typeIPv4 = 1
	typeName = 3
	typeIPv6 = 4

	succeeded           = 0
	notAllowed          = 2
	hostUnreachable     = 4
	connectionRefused   = 5
	commandNotSupported = 7
	typeNotSupported    = 8
)

// A socksReader remembers its first error, after which it reads zeros.
type socksReader struct {
	in  io.Reader
	err error
}

func (r *socksReader) bytes(n int) []byte {
	b := make([]byte, n)
	if r.err == nil {
		_, r.err = io.ReadFull(r.in, b)
	}
	return b
}

// counted reads a length byte, and then that many bytes.
func (r *socksReader) counted() []byte { return r.bytes(int(r.bytes(1)[0])) }

// socks serves SOCKS5's CONNECT, without authentication.
func socks(ctx context.Context, in *bufio.Reader, client io.Writer, dial Dial) (sock.Conn, error) {
	// Handshake checks for a failed write.
	send := func(message ...byte) { _, _ = client.Write(append([]byte{socksVersion}, message...)) }
	reply := func(code byte) { send(code, 0, typeIPv4, 0, 0, 0, 0, 0, 0) }

	r := &socksReader{in: in}
	r.bytes(1)
	if !slices.Contains(r.counted(), noAuthentication) {
		send(noMethod)
		return nil, badRequest("a SOCKS5 client insists on authentication, and this proxy has none")
	}
	send(noAuthentication)

	var host string
	header := r.bytes(4)
	command, kind := header[1], header[3]
	switch kind {
	case typeIPv4:
		host = net.IP(r.bytes(net.IPv4len)).String()
	case typeIPv6:
		host = net.IP(r.bytes(net.IPv6len)).String()
	case typeName:
		host = string(r.counted())
	default:
		reply(typeNotSupported)
		return nil, badRequest("a SOCKS5 request has no valid address")
	}
	port := binary.BigEndian.Uint16(r.bytes(2))
	if r.err != nil {
		return nil, badRequest("a SOCKS5 request broke off: %v", r.err)
	}
	if command != commandConnect {
		reply(commandNotSupported)
		return nil, badRequest("a SOCKS5 client wants BIND or UDP, and this proxy has only CONNECT")
	}

	upstream, err := dial(ctx, net.JoinHostPort(host, strconv.Itoa(int(port))))
	switch {
	case err == nil:
		reply(succeeded)
	case errors.Is(err, ErrForbidden):
		reply(notAllowed)
	case sock.IsRefused(err):
		reply(connectionRefused)
	default:
		reply(hostUnreachable)
	}
	return upstream, err
}
