package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

// DefaultAdmin is where the commands look for a running weir.
const DefaultAdmin = "127.0.0.1:9347"

// Admin describes the command's admin server. Package proxy ignores it.
type Admin struct {
	// Listen is host:port or unix:PATH. If it is empty there is no API.
	Listen string
	Token  Secret
	// MetricsListen serves the metrics and the health check alone, without a token.
	MetricsListen string
}

// A Secret is text that does not show when it is printed.
type Secret string

// String hides s.
func (s Secret) String() string { return unless(s == "", "(secret)") }

// MarshalText hides s from logs and JSON.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// SocketPath returns the path in unix:PATH.
func SocketPath(address string) (path string, isUnix bool) {
	return strings.CutPrefix(address, "unix:")
}

// ParseAdminAddress reads unix:PATH, or an address as listen takes it.
func ParseAdminAddress(text string) (string, error) {
	text = strings.TrimSpace(text)
	switch path, isUnix := SocketPath(text); {
	case isUnix && path == "":
		return "", errors.New(`has no path: write it like "unix:/run/weir/admin.sock"`)
	case isUnix:
		return text, nil
	case strings.HasPrefix(text, "/") || strings.HasPrefix(text, "./"):
		return "", fmt.Errorf("is a path: write %s", quote("unix:"+text))
	}
	return parseListen(text)
}

const maxToken = 4096

var tokenPattern = regexp.MustCompile(`^[!-~]+$`)

// ParseToken checks a token. Its error does not show it.
func ParseToken(text string) (Secret, error) {
	if text = strings.TrimSpace(text); len(text) > maxToken || !tokenPattern.MatchString(text) {
		return "", fmt.Errorf("must hold one word of up to %d ASCII characters, as from openssl rand -hex 32", maxToken)
	}
	return Secret(text), nil
}

// ReadToken reads a token from a file.
func ReadToken(name string) (Secret, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", fmt.Errorf("cannot be opened as %q: %w", name, errors.Unwrap(err))
	}
	defer file.Close()
	text, err := io.ReadAll(Decode(io.LimitReader(file, 4*maxToken)))
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	return ParseToken(string(text))
}

func adminAddress(at func(*Config) *string) binding[Config] {
	parse := func(f *folder, text string) (string, error) {
		address, err := ParseAdminAddress(text)
		if path, isUnix := SocketPath(address); isUnix {
			address = "unix:" + f.resolve(path)
		}
		return address, err
	}
	return fileField(at, parse, func(address string) bool {
		_, err := ParseAdminAddress(address)
		return address == "" || err == nil
	})
}

func validToken(token Secret) bool {
	parsed, _ := ParseToken(string(token)) // It returns an empty token with an error.
	return parsed == token
}

var adminKeys = []key[Config]{
	{"admin.listen", "", adminAddress(func(c *Config) *string { return &c.Admin.Listen }), func(c *Config) string { return c.Admin.Listen }},
	{
		"admin.token_file", "",
		fileField(func(c *Config) *Secret { return &c.Admin.Token }, func(f *folder, name string) (Secret, error) { return ReadToken(f.resolve(name)) }, validToken),
		func(c *Config) string { return c.Admin.Token.String() },
	},
	{
		"admin.metrics_listen", "", adminAddress(func(c *Config) *string { return &c.Admin.MetricsListen }),
		func(c *Config) string { return c.Admin.MetricsListen },
	},
}
