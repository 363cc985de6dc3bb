package listener

import (
	"errors"
	"net"
	"time"
)

// accept runs until the listener stops.
func (l *Listener) accept() {
	const shortestPause, longestPause = 5 * time.Millisecond, 250 * time.Millisecond
	pause := shortestPause
	for {
		client, err := l.tcp.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Most likely descriptors have run out. The client waits in the backlog.
			l.reporter.notice(err)
			time.Sleep(pause)
			pause = min(2*pause, longestPause)
			continue
		}
		pause = shortestPause

		_ = client.SetLinger(0) // from here on, anything but a clean end is a reset
		if l.takeSeat(tcpSeat) {
			l.counters.opened.Add(1)
			go l.connect(client)
		} else {
			_ = client.Close()
		}
	}
}

// connect starts the relay for a client that has a seat.
func (l *Listener) connect(client *net.TCPConn) {
	upstream, err := l.upstream.dialTCP(l.closed)
	if err != nil {
		_ = client.Close()
	} else {
		err = l.startRelay(client, upstream)
	}
	if err != nil {
		l.failedToConnect(err)
		l.host.mu.Lock()
		l.leaveSeat(tcpSeat)
		l.host.mu.Unlock()
		l.active.Done()
	}
}

func (l *Listener) failedToConnect(err error) {
	if l.closed.Err() == nil {
		l.counters.failed.Add(1)
		l.reporter.notice(err)
	}
}
