package sock

import (
	"net"
	"os"
	"testing"
)

func TestPortableSendRetriesAfterAnICMPErrorButNotAfterATimeout(t *testing.T) {
	timeout := &net.OpError{Op: "write", Err: os.ErrDeadlineExceeded}
	icmp := &net.OpError{Op: "write", Err: refused[0]}
	for name, test := range map[string]struct {
		results []error // The result of each write that is expected.
		want    Sent
	}{
		"a full send buffer":         {[]error{nil, timeout}, Sent{1, 1}},
		"an earlier ICMP error":      {[]error{icmp, nil, nil, nil}, Sent{3, 7}},
		"a timeout during a retry":   {[]error{icmp, timeout}, Sent{}},
		"a datagram that never goes": {[]error{nil, icmp, icmp, icmp, nil}, Sent{2, 5}},
	} {
		writes := 0
		sent := sendEach([][]byte{make([]byte, 1), make([]byte, 2), make([]byte, 4)}, func([]byte) error {
			writes++
			return test.results[min(writes, len(test.results))-1]
		})
		if sent != test.want || writes != len(test.results) {
			t.Errorf("%s: sent %+v in %d writes, want %+v in %d", name, sent, writes, test.want, len(test.results))
		}
	}
}
