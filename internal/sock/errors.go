package sock

import (
	"errors"
	"slices"
	"syscall"
)

// An errorSet holds the error numbers with which a system reports one kind of failure. Each system has
// its own sets, because Winsock's numbers never match the constants of package syscall.
type errorSet []syscall.Errno

func (s errorSet) has(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains(s, errno)
}

// IsRefused reports whether a dial failed because nothing listens at the address.
func IsRefused(err error) bool { return refused.has(err) }

// IsAddressInUse reports whether listening failed because the address is already in use.
func IsAddressInUse(err error) bool { return addressInUse.has(err) }

// IsShortage reports whether a dial failed because this host ran out of a resource, such as file
// descriptors or memory.
func IsShortage(err error) bool { return shortage.has(err) }

// IsUnreachable reports whether an error passed to [Receiver.Refused] means that the peer cannot be
// reached. The only other meaning is that a datagram exceeded the path MTU.
func IsUnreachable(err error) bool { return !tooLarge.has(err) }
