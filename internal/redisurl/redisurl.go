// Package redisurl checks the URL of a Redis server, without linking a Redis client.
package redisurl

import (
	"errors"
	"net/url"
)

// The error quotes nothing of the URL, since any part may be a piece of the password.
var errNotAURL = errors.New(`is not a URL like "redis://127.0.0.1:6379/0" or "rediss://user:password@host"; ` +
	`in a password, write / ? # and % as %2F %3F %23 and %25`)

// Check returns what is wrong with a URL, without showing it.
func Check(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" {
		return errNotAURL
	}
	return nil
}
