package main

import (
	"encoding/binary"
	"io"
	"net"

	"github.com/weir/weir/internal/probe"
)

// An order is a connection's first byte, which says what the upstream is to do.
type order byte

const (
	download order = 'd'
	lean     order = 'l' // a download with a small send buffer, or thousands exhaust the kernel's memory
	upload   order = 'u'
	echo     order = 'e'
	file     order = 'f' // sends as many bytes as the next eight say, and closes
)

// setUpTCP returns a rig whose upstream takes orders, and the meter of uploads.
func (c contender) setUpTCP(w work) (*rig, *probe.Meter, error) {
	uploads := new(probe.Meter)
	r, err := c.setUp(w, probe.Handlers{TCP: takeOrders(uploads)})
	return r, uploads, err
}

func takeOrders(uploads *probe.Meter) func(*net.TCPConn) {
	return func(conn *net.TCPConn) {
		var first [1]byte
		_, _ = conn.Read(first[:]) // without one there is nothing to do
		switch order(first[0]) {
		case lean:
			_ = conn.SetWriteBuffer(16 << 10)
			probe.Flood(conn)
		case download:
			probe.Flood(conn)
		case upload:
			_ = uploads.Drain(conn)
		case echo:
			probe.Echo.TCP(conn)
		case file:
			var size int64
			if binary.Read(conn, binary.BigEndian, &size) == nil {
				_, _ = conn.Write(make([]byte, size))
			}
		}
	}
}

// connect opens a connection that lasts as long as the rig.
func (r *rig) connect(o order, from string) (*net.TCPConn, error) {
	conn, err := probe.DialTCP(r.address, from)
	if err != nil {
		return nil, err
	}
	_ = conn.SetLinger(0) // or megabytes would trickle on into the next trial
	r.closeLater(conn)
	_, err = conn.Write([]byte{byte(o)})
	return conn, err
}

// load starts n transfers from one address. Downloads count in the meter.
func (r *rig) load(o order, n int, from string, downloads *probe.Meter) error {
	for range n {
		conn, err := r.connect(o, from)
		if err != nil {
			return err
		}
		if o == upload {
			r.traffic.Go(func() { probe.Flood(conn) })
		} else {
			r.traffic.Go(func() { _ = downloads.Drain(conn) })
		}
	}
	return nil
}

// transfer runs n transfers through a new rig, and reads them.
func (c contender) transfer(w work, o order, n int) (*probe.Meter, reading, error) {
	r, meter, err := c.setUpTCP(w)
	if err != nil {
		return nil, reading{}, err
	}
	defer r.close()
	if err := r.load(o, n, "", meter); err != nil {
		return nil, reading{}, err
	}
	return meter, r.read(meter), nil
}

// exchange sends a message to an echoing upstream, and waits for it.
func exchange(conn net.Conn, message []byte) error {
	if _, err := conn.Write(message); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, message)
	return err
}
