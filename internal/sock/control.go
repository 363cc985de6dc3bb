package sock

import "unsafe"

// controlSize holds the control messages of one datagram: where it was sent to,
// in both IP versions, and the size of a train's segments.
const controlSize = 128

// bytesOf returns the memory of a structure that is shared with the kernel.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }
