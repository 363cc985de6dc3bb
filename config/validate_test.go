package config

import (
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/shaper"
	"github.com/weir/weir/shaper/fault"
)

// validConfig returns a configuration that has one of every kind of table.
func validConfig() *Config {
	return &Config{
		Links: []Link{{Name: "wan"}},
		Proxies: []Proxy{{
			Name: "a", Listen: "0", Upstream: "app:1", Protocol: Both, Link: "wan",
			Admit: Admission{Limit: Frequency{1, time.Second}},
			Rules: []Rule{{Chance: 1, MaxClientConnections: 1, Together: true, From: []netip.Prefix{netip.MustParsePrefix("::1/128")}}},
		}},
	}
}

// eachNumber visits the exported numeric fields within v.
func eachNumber(name string, v reflect.Value, visit func(string, reflect.Value)) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if f := v.Type().Field(i); f.IsExported() {
				eachNumber(name+"."+f.Name, v.Field(i), visit)
			}
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			eachNumber(name, v.Index(i), visit)
		}
	case v.CanInt() || v.CanUint() || v.CanFloat():
		visit(name, v)
	}
}

// The test finds the fields by reflection, so it also covers fields that are added later.
func TestValidateChecksTheRangeOfEveryNumber(t *testing.T) {
	c := validConfig()
	c.Proxies[0].Up.MoreCuts = []fault.Cut{{Name: "cut"}}
	if err := c.Validate(); err != nil {
		t.Fatal(err)
	}
	eachNumber("Config", reflect.ValueOf(c).Elem(), func(name string, field reflect.Value) {
		bad := []reflect.Value{reflect.ValueOf(-99)}
		if field.CanUint() {
			bad = []reflect.Value{reflect.ValueOf(99)}
		} else if field.CanFloat() {
			bad = append(bad, reflect.ValueOf(math.NaN()), reflect.ValueOf(math.Inf(1)))
		}
		original := reflect.ValueOf(field.Interface())
		for _, value := range bad {
			if field.Set(value.Convert(field.Type())); c.Validate() == nil {
				t.Errorf("%s = %v is accepted", name, value)
			}
		}
		field.Set(original)
	})
}

func TestValidateChecksValuesThatAreNotNumbers(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"proxy.a.allow":         func(c *Config) { c.Proxies[0].Allow = []netip.Prefix{{}} },
		"proxy.a.deny":          func(c *Config) { c.Proxies[0].Deny = []netip.Prefix{netip.MustParsePrefix("::ffff:10.0.0.0/104")} },
		"proxy.a.rule[1].from":  func(c *Config) { c.Proxies[0].Rules[0].From = []netip.Prefix{{}} },
		"proxy.a.up.trace":      func(c *Config) { c.Proxies[0].Up.Trace = new(shaper.Trace) },
		"link.wan.up.trace":     func(c *Config) { c.Links[0].Up.Trace = new(shaper.Trace) },
		"proxy.a.up.queue":      func(c *Config) { c.Proxies[0].Up.Queue = shaper.Amount{N: 100} },
		"proxy.a.upstream":      func(c *Config) { c.Proxies[0].Upstream = "Forward" },
		"admin.listen":          func(c *Config) { c.Admin.Listen = "nowhere" },
		"link.wan.rule[1]: tak": func(c *Config) { c.Links[0].Rules = c.Proxies[0].Rules },
	} {
		c := validConfig()
		spoil(c)
		if err := c.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// A program that derives LossBurst from two probabilities can get a huge value by rounding.
func TestValidateAcceptsAnyFiniteLossBurst(t *testing.T) {
	c := validConfig()
	c.Proxies[0].Up = Shaping{Loss: 1, LossBurst: 1.8e16}
	if err := c.Validate(); err != nil {
		t.Error(err)
	}
}
