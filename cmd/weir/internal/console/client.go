// Package console is the commands' side of the admin API: it asks a running weir,
// and prints the answers for a person.
package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/weir/weir/cmd/weir/internal/admin"
	"github.com/weir/weir/config"
)

const patience = 10 * time.Second

// A Client talks to one weir.
type Client struct {
	Address string // host:port or unix:PATH
	Token   config.Secret
}

// A RefusedError is an answer that says no.
type RefusedError struct {
	Status int
	admin.Failure
}

func (e *RefusedError) Error() string {
	if e.Status == http.StatusUnauthorized {
		return e.Message + ": set WEIR_TOKEN, or give --token-file"
	}
	return e.Message
}

// Status returns the status.
func (c Client) Status(ctx context.Context) (admin.Status, error) {
	return ask[admin.Status](ctx, c, http.MethodGet, "status", nil)
}

// Reload has the file read again.
func (c Client) Reload(ctx context.Context) (admin.Reloaded, error) {
	return ask[admin.Reloaded](ctx, c, http.MethodPost, "reload", nil)
}

// Set changes the overrides of a target, for a time unless that is empty. It returns
// the status of its proxy or link.
func (c Client) Set(ctx context.Context, target string, patch config.Patch, lasts string) (admin.Status, error) {
	link, name := config.SplitTarget(target)
	path := "proxies/" + url.PathEscape(name)
	if link {
		path = "links/" + url.PathEscape(name)
	}
	if lasts != "" {
		path += "?for=" + url.QueryEscape(lasts)
	}
	values := make(map[string]*string)
	for key, value := range patch {
		values[key] = nil
		if value != "" {
			values[key] = &value
		}
	}
	body, _ := json.Marshal(values) // text always encodes
	return ask[admin.Status](ctx, c, http.MethodPatch, path, body)
}

func ask[T admin.Status | admin.Reloaded](ctx context.Context, c Client, method, path string, body []byte) (answer T, err error) {
	status, text, err := c.send(ctx, method, path, body)
	if err != nil {
		return answer, fmt.Errorf("no weir answers at %s (%w).\n"+
			"Start it with --admin ADDRESS or an [admin] table, and give the same address here with --admin", c.Address, err)
	}
	var version struct{ Version *string }
	refused := &RefusedError{Status: status}
	switch {
	case status == http.StatusOK && json.Unmarshal(text, &version) == nil && version.Version != nil:
		err = json.Unmarshal(text, &answer)
		return answer, err
	case json.Unmarshal(text, &refused.Failure) == nil && refused.Message != "" && refused.Message != admin.NoRoute:
		return answer, refused
	default:
		return answer, fmt.Errorf("what answers at %s is not weir's admin API: give that address with --admin", c.Address)
	}
}

func (c Client) send(ctx context.Context, method, path string, body []byte) (status int, answer []byte, err error) {
	network, address, host := "tcp", c.Address, c.Address
	if path, isUnix := config.SocketPath(address); isUnix {
		network, address, host = "unix", path, "localhost"
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+host+"/api/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+string(c.Token))
	}
	// It uses no proxy, which under weir exec would be weir itself.
	client := http.Client{Timeout: patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, errors.Unwrap(err)
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}
