package forward

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"testing"
)

func FuzzHandshake(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x03\x01a\x00\x50"))
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x50"))
	f.Add([]byte("CONNECT a:1 HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, words []byte) {
		p := &Proxy{connect: func(context.Context, string) (*net.TCPConn, error) { return nil, errors.New("nothing is dialed") }}
		var answer bytes.Buffer
		_, socks := p.socks(t.Context(), bufio.NewReader(bytes.NewReader(words)), &answer)
		_, tunnel := p.tunnel(t.Context(), bufio.NewReader(bytes.NewReader(words)), &answer)
		if socks == nil || tunnel == nil || bytes.Contains(answer.Bytes(), []byte(" 200 ")) {
			t.Errorf("it succeeded without a connection: %q", &answer)
		}
	})
}
