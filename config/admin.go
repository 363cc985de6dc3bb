package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// DefaultAdmin is the default address of the admin API, where commands look for a running weir.
const DefaultAdmin = "127.0.0.1:9347"

// Admin describes the admin server of the weir command. Package proxy ignores these settings.
type Admin struct {
	// Listen is host:port or unix:PATH. If it is empty there is no API.
	Listen string
	Token  Secret
	// MetricsListen is an address that serves only the metrics and the health check, without a token.
	MetricsListen string
}

// complete turns on the API at its default address if the file asks for more than metrics:
// the file has a token, or an [admin] table without metrics_listen.
func (a *Admin) complete(hasTable bool) {
	if hasTable && a.MetricsListen == "" || a.Token != "" {
		a.Listen = cmp.Or(a.Listen, DefaultAdmin)
	}
}

// A Secret is text that is hidden when it is printed.
type Secret string

// String hides s.
func (s Secret) String() string { return textIf(s != "", "(secret)") }

// MarshalText hides s from logs and JSON.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// SocketPath returns the path in unix:PATH.
func SocketPath(address string) (path string, isUnix bool) {
	return strings.CutPrefix(address, "unix:")
}

// ParseAdminAddress reads unix:PATH, or an address in the form of the listen key.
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

// ParseToken trims and checks a token. The error never contains the token.
func ParseToken(text string) (Secret, error) {
	if text = strings.TrimSpace(text); len(text) > maxToken || !tokenPattern.MatchString(text) {
		return "", fmt.Errorf("must hold one word of up to %d ASCII characters, as from openssl rand -hex 32", maxToken)
	}
	return Secret(text), nil
}

// ReadToken reads a token from a file.
func ReadToken(name string) (Secret, error) {
	file, err := openFile(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(Decode(io.LimitReader(file, 4*maxToken)))
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	return ParseToken(string(text))
}

func validToken(token Secret) bool {
	parsed, _ := ParseToken(string(token)) // With an error, parsed is empty.
	return parsed == token
}

func validAdminAddress(address string) bool {
	_, err := ParseAdminAddress(address)
	return address == "" || err == nil
}

var adminKeys = keyTable[Config]{
	{name: "admin.listen", value: pathField(func(c *Config) *string { return &c.Admin.Listen }, (*baseDir).adminAddress, validAdminAddress)},
	{name: "admin.token_file", value: pathField(func(c *Config) *Secret { return &c.Admin.Token }, (*baseDir).token, validToken)},
	{name: "admin.metrics_listen", value: pathField(func(c *Config) *string { return &c.Admin.MetricsListen }, (*baseDir).adminAddress, validAdminAddress)},
}
