// Package integration tests the built weir binary over real sockets, on the fast
// path and on the portable one.
//
// No test asserts a speed, which a busy machine would fail. A limit is checked
// from above, where it must always hold; how near weir comes to it is tested on
// simulated time in package shaper, and measured by the benchmark.
package integration
