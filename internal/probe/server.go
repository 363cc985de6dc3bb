// Package probe makes and measures traffic, for the demo, the tests and the
// benchmark. It uses package net alone, so that it is a check on weir's own
// sockets and not a copy of them.
package probe

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
)

// socketBuffer keeps a probe that is descheduled from dropping datagrams.
const socketBuffer = 4 << 20

// Handlers say what a [Server] does. Either may be nil.
type Handlers struct {
	// TCP serves a connection, which is closed when it returns.
	TCP func(*net.TCPConn)
	// UDP is given each datagram, one at a time, and must not keep it.
	UDP func(socket *net.UDPConn, from netip.AddrPort, datagram []byte)
}

// A Server is an upstream that takes TCP and UDP on one port.
type Server struct {
	Addr string
	UDP  *net.UDPConn

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Serve starts a server on address. The caller must close it.
func Serve(address string, h Handlers) (*Server, error) {
	tcp, udp, err := listen(address)
	for tries := 0; err != nil && tries < 16; tries++ { // the free TCP port may be taken for UDP
		tcp, udp, err = listen(address)
	}
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{Addr: tcp.Addr().String(), UDP: udp, stop: stop}
	s.workers.Go(func() {
		<-ctx.Done()
		_, _ = tcp.Close(), udp.Close()
	})
	if h.TCP != nil {
		s.workers.Go(func() { s.accept(ctx, tcp, h.TCP) })
	}
	if h.UDP != nil {
		s.workers.Go(func() { ReadDatagrams(udp, func(from netip.AddrPort, d []byte) { h.UDP(udp, from, d) }) })
	}
	return s, nil
}

func listen(address string) (net.Listener, *net.UDPConn, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	tcp, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(tcp.Addr().String())))
	if err != nil {
		return nil, nil, errors.Join(err, tcp.Close())
	}
	_, _ = udp.SetReadBuffer(socketBuffer), udp.SetWriteBuffer(socketBuffer) // smaller ones work too
	return tcp, udp, nil
}

func (s *Server) accept(ctx context.Context, l net.Listener, handle func(*net.TCPConn)) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		s.workers.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			tcp, _ := conn.(*net.TCPConn)
			handle(tcp)
		})
	}
}

// Close closes the port and its connections, and waits for the handlers.
func (s *Server) Close() {
	s.stop()
	s.workers.Wait()
}

// Echo sends back all that comes, on either protocol.
var Echo = Handlers{
	TCP: func(c *net.TCPConn) {
		// Hiding the methods of c keeps io from splicing, with two descriptors more.
		_, _ = io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{c}, make([]byte, 16<<10))
	},
	UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) { _, _ = socket.WriteToUDPAddrPort(d, from) },
}

// DialTCP connects to address from a local IP address, or from any if that is empty.
func DialTCP(address, from string) (*net.TCPConn, error) {
	var dialer net.Dialer
	if from != "" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(from)}
	}
	conn, err := dialer.DialContext(context.Background(), "tcp", address)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

// DialUDP is like DialTCP.
func DialUDP(address, from string) (*net.UDPConn, error) {
	to, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return nil, err
	}
	conn, err := net.DialUDP("udp", &net.UDPAddr{IP: net.ParseIP(from)}, to)
	if err == nil {
		_, _ = conn.SetReadBuffer(socketBuffer), conn.SetWriteBuffer(socketBuffer) // smaller ones work too
	}
	return conn, err
}
