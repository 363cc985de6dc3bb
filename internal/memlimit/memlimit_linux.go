package memlimit

import (
	"math"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"
)

// minRemaining keeps the result above zero for a process that has already reached a resource limit.
const minRemaining = 4 << 20

func lowestLimit() int64 {
	limit := uint64(math.MaxInt64)
	if cgroup, err := memlimit.FromCgroup(); err == nil {
		limit = min(limit, cgroup)
	}
	// Resource limits count mapped memory, whether it is used or not, and the Go runtime maps a lot at
	// startup. So subtract what is already mapped.
	var mapped procfs.ProcStatus
	if self, err := procfs.Self(); err == nil {
		mapped, _ = self.NewStatus() // On failure, nothing is subtracted.
	}
	for resource, used := range map[int]uint64{syscall.RLIMIT_AS: mapped.VmSize, syscall.RLIMIT_DATA: mapped.VmData} {
		var r syscall.Rlimit
		if syscall.Getrlimit(resource, &r) == nil {
			limit = min(limit, max(r.Cur, used+minRemaining)-used)
		}
	}
	return int64(limit)
}
