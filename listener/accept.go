package listener

import (
	"errors"
	"net"
	"time"

	"github.com/weir/weir/internal/forward"
)

// accept runs until the port is closed.
func (l *Listener) accept(port *net.TCPListener) {
	const shortestPause, longestPause = 5 * time.Millisecond, 250 * time.Millisecond
	pause := shortestPause
	for {
		client, err := port.AcceptTCP()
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
		if caller, _, terms, _ := l.admit(addrPort(client.RemoteAddr()).Addr(), false); terms != nil {
			go l.connect(client, caller, max(terms.Up.Faults.ConnectDelay, terms.Down.Faults.ConnectDelay))
		} else {
			_ = client.Close()
		}
	}
}

// connect starts the relay for a client that has a seat.
func (l *Listener) connect(client *net.TCPConn, caller Caller, delay time.Duration) {
	upstream, early, err := l.reachUpstream(client, delay)
	if err == nil {
		err = l.startRelay(client, upstream, caller, early)
	} else {
		_ = client.Close()
	}
	if err != nil {
		l.failedToConnect(err)
		l.host.mu.Lock()
		l.leaveSeat(l.connectionSeat())
		l.host.mu.Unlock()
		l.active.Done()
	}
}

// reachUpstream also returns what it had to read of the client's stream.
func (l *Listener) reachUpstream(client *net.TCPConn, delay time.Duration) (upstream *net.TCPConn, early []byte, err error) {
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-l.closed.Done():
		}
	}
	if l.forward == nil {
		upstream, err = l.upstream.dialTCP(l.closed, l.upstream.address)
		return upstream, nil, err
	}
	if upstream, early, err = l.forward.Connect(l.closed, client); err != nil && l.closed.Err() == nil {
		_ = client.SetLinger(-1) // so that the refusal arrives
	}
	return upstream, early, err
}

func (l *Listener) failedToConnect(err error) {
	if l.closed.Err() == nil && !errors.Is(err, forward.ErrSilent) {
		l.counters.failed.Add(1)
		l.reporter.notice(err)
	}
}
