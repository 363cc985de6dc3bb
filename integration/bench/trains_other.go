//go:build !linux

package main

import (
	"errors"
	"net"
)

func useTrains(_, _ *net.UDPConn, _ int) error { return errors.ErrUnsupported }
