package main

import (
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/weir/weir/internal/probe"
)

// A mode is the first byte that a client sends on a connection, and selects what the upstream does.
// UDP trials use download and upload to name their direction.
type mode byte

const (
	download            mode = 'd'
	smallBufferDownload mode = 'l' // Thousands of downloads with default send buffers would exhaust the kernel's memory.
	upload              mode = 'u'
	echo                mode = 'e'
	file                mode = 'f' // The upstream reads an eight-byte size, sends that many bytes, and closes.
)

// setUpTCP returns a testbed whose upstream runs serveModes, and the meter that counts uploads.
func (c contender) setUpTCP(w workload) (*testbed, *probe.Meter, error) {
	uploads := new(probe.Meter)
	tb, err := c.setUp(w, probe.Handlers{TCP: serveModes(uploads)})
	return tb, uploads, err
}

// serveModes returns a handler that reads each connection's mode and serves the connection
// accordingly.
func serveModes(uploads *probe.Meter) func(*net.TCPConn) {
	return func(conn *net.TCPConn) {
		var first [1]byte
		_, _ = conn.Read(first[:]) // If the read fails, no case matches.
		switch mode(first[0]) {
		case smallBufferDownload:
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

// connect opens a connection in the given mode from the IP address from. The connection is closed with
// the testbed.
func (tb *testbed) connect(m mode, from string) (*net.TCPConn, error) {
	conn, err := probe.DialTCP(tb.address, from)
	if err != nil {
		return nil, err
	}
	_ = conn.SetLinger(0) // Reset on close, so that buffered data does not flow during the next trial.
	tb.closeOnStop(conn)
	_, err = conn.Write([]byte{byte(m)})
	return conn, err
}

// load starts n transfers from one IP address. Downloaded bytes are recorded in the meter.
func (tb *testbed) load(m mode, n int, from string, downloads *probe.Meter) error {
	for range n {
		conn, err := tb.connect(m, from)
		if err != nil {
			return err
		}
		if m == upload {
			tb.traffic.Go(func() { probe.Flood(conn) })
		} else {
			tb.traffic.Go(func() { _ = downloads.Drain(conn) })
		}
	}
	return nil
}

// transfer runs n transfers through a new testbed, and measures them.
func (c contender) transfer(w workload, m mode, n int) (*probe.Meter, measurement, error) {
	tb, meter, err := c.setUpTCP(w)
	if err != nil {
		return nil, measurement{}, err
	}
	defer tb.close()
	if err := tb.load(m, n, "", meter); err != nil {
		return nil, measurement{}, err
	}
	return meter, tb.measure(meter), nil
}

// exchange sends a message to an echoing upstream, and waits for the echo.
func exchange(conn net.Conn, message []byte) error {
	if _, err := conn.Write(message); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, message)
	return err
}

// timeExchanges echoes messages for measureTime, and returns each round trip in milliseconds.
func (tb *testbed) timeExchanges(size int, pause time.Duration) (times []float64, err error) {
	conn, err := tb.connect(echo, "")
	message := make([]byte, size)
	for end := time.Now().Add(measureTime); err == nil && time.Now().Before(end); time.Sleep(pause) {
		start := time.Now()
		err = exchange(conn, message)
		times = append(times, milliseconds(time.Since(start)))
	}
	return times, err
}

// fetch downloads size bytes over a new connection, which the upstream then closes.
func (tb *testbed) fetch(size uint64) error {
	conn, err := probe.DialTCP(tb.address, "")
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.Write(binary.BigEndian.AppendUint64([]byte{byte(file)}, size)); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}
