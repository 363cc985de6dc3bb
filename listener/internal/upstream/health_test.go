package upstream

import (
	"testing"
	"time"
)

func TestAFailedUpstreamBacksOffAndThenOneClientTriesIt(t *testing.T) {
	var u Upstream
	u.tcp.Store(now() + int64(backoff))
	if u.tcp.try(time.Hour) {
		t.Error("it was tried at once")
	}
	u.tcp.Add(-int64(backoff))
	if first, second := u.tcp.try(time.Hour), u.tcp.try(time.Hour); !first || second {
		t.Errorf("after its backoff, the first client may try: %t; and the second: %t", first, second)
	}
}
