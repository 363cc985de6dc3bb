package forward

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/weir/weir/internal/sock"
)

func FuzzHandshake(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x03\x01a\x00\x50"))
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x50"))
	f.Add([]byte("CONNECT a:1 HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, message []byte) {
		dial := func(context.Context, string) (sock.Conn, error) { return nil, errors.New("nothing is dialed") }
		var answer bytes.Buffer
		_, socksErr := socks(t.Context(), bufio.NewReader(bytes.NewReader(message)), &answer, dial)
		_, tunnelErr := tunnel(t.Context(), bufio.NewReader(bytes.NewReader(message)), &answer, dial)
		if socksErr == nil || tunnelErr == nil || bytes.Contains(answer.Bytes(), []byte(" 200 ")) {
			t.Errorf("it succeeded without a connection: %q", &answer)
		}
	})
}
