// Package probe generates and measures traffic for the demo, the tests and the benchmark. It uses only
// package net, so that it checks weir's own socket code independently.
//
// server.go has an upstream server and the functions that dial. stream.go generates and verifies TCP
// data, and datagram.go does the same for UDP. meter.go measures rates.
package probe

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
)

// socketBuffer is the size of a UDP socket's buffers. It is large so that no datagrams are dropped
// while the reading goroutine waits for a CPU.
const socketBuffer = 4 << 20

// Handlers define what a [Server] does with its traffic. Either function may be nil.
type Handlers struct {
	// TCP serves one connection. The server closes the connection when TCP returns.
	TCP func(*net.TCPConn)
	// UDP is called for each datagram, one call at a time. It must not retain the datagram.
	UDP func(socket *net.UDPConn, from netip.AddrPort, datagram []byte)
}

// A Server is an upstream that listens for both TCP and UDP on one port.
type Server struct {
	Addr string
	UDP  *net.UDPConn

	tcp     net.Listener
	stop    context.CancelFunc // Closes the accepted connections.
	workers sync.WaitGroup
}

// Serve starts a server on address. The caller must close it.
func Serve(address string, h Handlers) (*Server, error) {
	tcp, udp, err := listen(address)
	// The port that the system picks for TCP may already be in use for UDP, so try again.
	for tries := 0; err != nil && tries < 16; tries++ {
		tcp, udp, err = listen(address)
	}
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{Addr: tcp.Addr().String(), UDP: udp, tcp: tcp, stop: stop}
	if h.TCP != nil {
		s.workers.Go(func() { s.accept(ctx, h.TCP) })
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
	_, _ = udp.SetReadBuffer(socketBuffer), udp.SetWriteBuffer(socketBuffer) // Smaller buffers work too.
	return tcp, udp, nil
}

func (s *Server) accept(ctx context.Context, handle func(*net.TCPConn)) {
	for {
		conn, err := s.tcp.Accept()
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

// Close closes the listening sockets and all connections, and waits for the handlers to return.
func (s *Server) Close() {
	_, _ = s.tcp.Close(), s.UDP.Close()
	s.stop()
	s.workers.Wait()
}

// Echo sends everything that it receives back to the sender, over both TCP and UDP.
var Echo = Handlers{
	TCP: func(c *net.TCPConn) {
		// The wrappers hide ReadFrom and WriteTo, which would use splice and open a pipe for each
		// connection.
		_, _ = io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{c}, make([]byte, 16<<10))
	},
	UDP: func(socket *net.UDPConn, from netip.AddrPort, d []byte) { _, _ = socket.WriteToUDPAddrPort(d, from) },
}

// DialTCP connects to address from the local IP address from. If from is empty, the system chooses.
func DialTCP(address, from string) (*net.TCPConn, error) {
	var dialer net.Dialer
	if from != "" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(from)}
	}
	conn, err := dialer.DialContext(context.Background(), "tcp", address)
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

// DialUDP is like [DialTCP], but returns a connected UDP socket.
func DialUDP(address, from string) (*net.UDPConn, error) {
	to, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return nil, err
	}
	conn, err := net.DialUDP("udp", &net.UDPAddr{IP: net.ParseIP(from)}, to)
	if err == nil {
		_, _ = conn.SetReadBuffer(socketBuffer), conn.SetWriteBuffer(socketBuffer) // Smaller buffers work too.
	}
	return conn, err
}
