package sock

import (
	"errors"
	"slices"
	"syscall"
)

// An errorSet holds the numbers by which a system reports one kind of failure. Winsock
// has numbers of its own, which the constants of package syscall never match.
type errorSet []syscall.Errno

func (s errorSet) has(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains(s, errno)
}

// IsRefused reports whether a dial failed because nothing listens at the address.
func IsRefused(err error) bool { return refused.has(err) }

// IsAddressInUse reports whether listening failed because the address is taken.
func IsAddressInUse(err error) bool { return addressInUse.has(err) }

// IsShortage reports whether a dial failed for want of something on this host.
func IsShortage(err error) bool { return shortage.has(err) }

// IsUnreachable reports whether an error of a UDP socket says that nobody is at its
// address, and not just that a datagram was too large for the path.
func IsUnreachable(err error) bool { return !tooLarge.has(err) }
