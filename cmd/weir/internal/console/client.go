// Package console is the command-line client of the admin API. client.go calls a running weir,
// and format.go formats the responses for a terminal.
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

const requestTimeout = 10 * time.Second

// A Client calls the admin API of one weir.
type Client struct {
	Address string // The address is host:port or unix:PATH.
	Token   config.Secret
}

// An APIError is an error response from the admin API.
type APIError struct {
	StatusCode int
	admin.ErrorResponse
}

func (e *APIError) Error() string {
	if e.StatusCode == http.StatusUnauthorized {
		return e.Message + ": set WEIR_TOKEN, or give --token-file"
	}
	return e.Message
}

// Status returns the status of all links and proxies.
func (c Client) Status(ctx context.Context) (admin.Status, error) {
	return call[admin.Status](ctx, c, http.MethodGet, "status", nil)
}

// Reload makes weir read its configuration file again.
func (c Client) Reload(ctx context.Context) (admin.ReloadResult, error) {
	return call[admin.ReloadResult](ctx, c, http.MethodPost, "reload", nil)
}

// Set changes the overrides of a target, and returns the status of the proxy or link
// concerned. The change expires after lifetime, such as "5s", unless lifetime is empty.
func (c Client) Set(ctx context.Context, target string, patch config.Patch, lifetime string) (admin.Status, error) {
	link, name := config.SplitTarget(target)
	path := "proxies/" + url.PathEscape(name)
	if link {
		path = "links/" + url.PathEscape(name)
	}
	if lifetime != "" {
		path += "?for=" + url.QueryEscape(lifetime)
	}
	values := make(map[string]*string) // A null removes an override.
	for key, value := range patch {
		values[key] = nil
		if value != "" {
			values[key] = &value
		}
	}
	body, _ := json.Marshal(values) // Strings always encode.
	return call[admin.Status](ctx, c, http.MethodPatch, path, body)
}

// call sends a request and decodes the response. It tells weir's admin API from any other
// HTTP server by the version field of a success, or by the error field of a failure.
func call[T admin.Status | admin.ReloadResult](ctx context.Context, c Client, method, path string, body []byte) (result T, err error) {
	status, text, err := c.send(ctx, method, path, body)
	if err != nil {
		return result, fmt.Errorf("no weir answers at %s (%w).\n"+
			"Start weir with --admin ADDRESS or an [admin] table, and give the same address here with --admin", c.Address, err)
	}
	var version struct{ Version *string }
	apiError := &APIError{StatusCode: status}
	switch {
	case status == http.StatusOK && json.Unmarshal(text, &version) == nil && version.Version != nil:
		err = json.Unmarshal(text, &result)
		return result, err
	case json.Unmarshal(text, &apiError.ErrorResponse) == nil && apiError.Message != "" && apiError.Message != admin.NoRoute:
		return result, apiError
	default:
		return result, fmt.Errorf("the server at %s is not weir's admin API: give the admin API's address with --admin", c.Address)
	}
}

func (c Client) send(ctx context.Context, method, path string, body []byte) (status int, responseBody []byte, err error) {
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
	// This transport ignores the proxy variables, which under weir exec point to weir itself.
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // The url.Error would only repeat the address.
	}
	defer response.Body.Close()
	responseBody, err = io.ReadAll(response.Body)
	return response.StatusCode, responseBody, err
}
