package sandbox

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/spec/arch"
)

var syncCalls = []uint32{unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNC, unix.SYS_SYNCFS, unix.SYS_SYNC_FILE_RANGE}

// skipSyncs makes every request to flush to the disk succeed at once, in this
// thread and all that it starts. A sandbox's files never outlive it, and dpkg
// flushes its database several times for each package, whatever its flags say.
// Where the kernel refuses the filter, commands are only slower.
func skipSyncs() {
	host, err := arch.Lookup(runtime.GOARCH)
	if err != nil {
		return
	}
	const (
		load        = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		ret         = unix.BPF_RET | unix.BPF_K

		numberField, archField = 0, 4 // of seccomp_data; see seccomp(2)
	)
	filter := []unix.SockFilter{
		{Code: load, K: archField},
		{Code: jumpIfEqual, K: host.Audit, Jf: uint8(len(syncCalls) + 1)},
		{Code: load, K: numberField},
	}
	for i, call := range syncCalls {
		filter = append(filter, unix.SockFilter{Code: jumpIfEqual, K: call, Jt: uint8(len(syncCalls) - i)})
	}
	// An errno of 0 is a success.
	filter = append(filter, unix.SockFilter{Code: ret, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: ret, K: unix.SECCOMP_RET_ERRNO})
	bpf := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, _ = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		uintptr(unsafe.Pointer(&bpf)))
}
