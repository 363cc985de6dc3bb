package memlimit

import (
	"math"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"
)

// leastLeft keeps the result above zero for a process that is at its limit already.
const leastLeft = 4 << 20

func lowest() int64 {
	limit := uint64(math.MaxInt64)
	if cgroup, err := memlimit.FromCgroup(); err == nil {
		limit = min(limit, cgroup)
	}
	// Resource limits count what is mapped and not what is used, and Go maps much at its start.
	var mapped procfs.ProcStatus
	if self, err := procfs.Self(); err == nil {
		mapped, _ = self.NewStatus() // without it, nothing is subtracted
	}
	for resource, taken := range map[int]uint64{syscall.RLIMIT_AS: mapped.VmSize, syscall.RLIMIT_DATA: mapped.VmData} {
		var r syscall.Rlimit
		if syscall.Getrlimit(resource, &r) == nil {
			limit = min(limit, max(r.Cur, taken+leastLeft)-taken)
		}
	}
	return int64(limit)
}
