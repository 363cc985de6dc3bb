package config

import (
	"strings"
	"testing"
)

func TestErrorsSuggestWhatPeopleMean(t *testing.T) {
	for line, want := range map[string]string{
		`loss = 0.01`:              `write "1%"`,
		`loss = 0.07`:              `write "7%"`,
		`loss = 0.5`:               `write "50%" or "0.5%"`,
		`loss = 5`:                 `write "5%"`,
		`loss = 500`:               `write it like "1%" or "0.5%"`,
		`rate = 5`:                 `write "5mbit" for bits, or "5MB/s" for bytes`,
		`rate = 1600`:              `write "1600kbit" for bits, or "1600kB/s" for bytes`,
		`rate = 1000000`:           `write "1000000bit" for bits, or "1000000B/s" for bytes`,
		`rate = "100gb/30d"`:       `write "100gbit/30d" for bits, or "100GB/30d" for bytes`,
		`rate = "100GB/month"`:     `in ms, s, m, h or d, like "/s", "/10ms" or "/30d"`,
		`slice = 64`:               `write "64B", "64kB" or "64MB"`,
		`down.latency = "1s"`:      `did you mean delay?`,
		`up_bandwidth = "1mbit"`:   `did you mean up.rate?`,
		`download_speed = "1mbit"`: `did you mean down.rate?`,
		`Latency = "1s"`:           `did you mean delay?`,
		`bandwdth = "1mbit"`:       `did you mean rate?`,
		`whitelist = "::1"`:        `did you mean allow?`,
	} {
		if _, err := Parse("f", []byte(web+line)); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", line, err, want)
		}
	}
}

func TestAnUnknownKeyGetsAShortMessage(t *testing.T) {
	for _, text := range []string{"colour = 1\n" + web, web + "colour = 1", web + "up.colour = 1", web + "[[proxy.web.rule]]\ncolour = 1"} {
		if _, err := Parse("f", []byte(text)); err == nil || len(err.Error()) > 180 {
			t.Errorf("got %v", err)
		}
	}
}
