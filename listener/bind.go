package listener

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

// bind opens the listening sockets, or none.
func (l *Listener) bind() error {
	if !l.config.TCP && !l.config.UDP {
		return errors.New("listen: neither TCP nor UDP was asked for")
	}
	address, err := net.ResolveTCPAddr("tcp", l.config.Address)
	if err != nil {
		return err
	}
	// A port that is free for TCP may be taken for UDP. If any will do, try others.
	const tries = 16
	for range tries {
		if err = l.bindAt(address); err == nil || address.Port != 0 {
			break
		}
	}
	return err
}

func (l *Listener) bindAt(address *net.TCPAddr) error {
	version := ""
	if address.IP.To4() != nil {
		version = "4" // or 0.0.0.0 would take IPv6 too
	}
	at := net.UDPAddr(*address)

	if l.config.TCP {
		var config net.ListenConfig
		config.SetMultipathTCP(false) // it lacks the queue lengths and options that the relay needs
		bound, err := config.Listen(context.Background(), "tcp"+version, address.String())
		if err != nil {
			return err
		}
		l.tcp, _ = bound.(*net.TCPListener)
		l.address = addrPort(bound.Addr())
		at.Port = int(l.address.Port())
	}
	if !l.config.UDP {
		return nil
	}
	bound, err := net.ListenUDP("udp"+version, &at)
	if err == nil {
		l.address = addrPort(bound.LocalAddr())
		l.udp, err = l.host.network.Listen(bound)
	}
	if err != nil && l.tcp != nil {
		_ = l.tcp.Close()
	}
	return err
}

// addrPort converts a TCP or UDP address.
func addrPort(addr net.Addr) netip.AddrPort {
	a, ok := addr.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	return unmapped(a.AddrPort())
}

func unmapped(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
