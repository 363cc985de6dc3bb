package cluster

import (
	"net/url"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisurl"
)

// optionNames returns the fields of redis.Options in snake case, which is how go-redis
// names nearly all of its URL options, and the remaining options. An option that a later
// go-redis adds is therefore tested too.
func optionNames() []string {
	names := []string{"idle_timeout", "max_conn_age", "skip_verify", "unknown", ""}
	wordStart := regexp.MustCompile(`([a-z])([A-Z])`)
	for field := range reflect.TypeFor[redis.Options]().Fields() {
		name := strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_${2}"))
		if name != "addr" && name != "username" && name != "password" { // redisurl.Parse removes these.
			names = append(names, name)
		}
	}
	return names
}

func TestCheckAgreesWithGoRedis(t *testing.T) {
	suffixes := []string{
		"", "/", "/0", "/15", "//3/", "/+1", "/-1", "/x", "/1/2", "/1%2F2", "/99999999999999999999",
		"?db=x&db=1", "?db=1&db=x", "?db=1;x", "?%zz=1", "?pool_fifo",
		"?idle_timeout=1&conn_max_idle_time=1", "?max_conn_age=1&conn_max_lifetime=",
	}
	values := []string{
		"", "0", "-0", "1", "+1", "2", "-1", "1.5", "true", "false", "TRUE", "text", "5s", "-5s",
		"9223372036", "9223372037", "-9223372037", "99999999999999999999",
	}
	for _, name := range optionNames() {
		for _, value := range values {
			suffixes = append(suffixes, "?"+url.Values{name: {value}}.Encode())
		}
	}
	for _, server := range []string{"redis://localhost", "rediss://me:secret@[::1]:7000"} {
		for _, suffix := range suffixes {
			_, want := redis.ParseURL(server + suffix)
			if got := redisurl.Check(server + suffix); (got == nil) != (want == nil) {
				t.Errorf("%s%s: Check returns %v, and go-redis %v", server, suffix, got, want)
			}
		}
	}
}

func TestAnAddrOptionNeedsAHostAndAPort(t *testing.T) {
	for addr, valid := range map[string]bool{"a:1": true, "[::1]:1": true, "a": false, "a:": false, ":1": false, "": false} {
		_, err := parseURL("redis://localhost?addr=b:2&addr=" + addr)
		if (err == nil) != valid || !valid && !strings.Contains(err.Error(), "has an addr option") {
			t.Errorf("addr=%s gives %v", addr, err)
		}
	}
}
