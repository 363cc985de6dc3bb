//go:build !linux

package main

import (
	"errors"
	"net"
)

func enableGSO(_, _ *net.UDPConn, _ int) error { return errors.ErrUnsupported }
