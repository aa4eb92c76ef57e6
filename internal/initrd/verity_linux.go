package initrd

import (
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapperRequest is a request to the device mapper with a table of one target; see linux/dm-ioctl.h.
type mapperRequest struct {
	unix.DmIoctl
	target     unix.DmTargetSpec
	parameters [512]byte
}

// openVerity returns a device that reads as data, except that a block which does
// not match rootHash is an I/O error. The superblock on hashes is not verified, and so is not read.
func openVerity(data, hashes string, rootHash [32]byte) (string, error) {
	const sector, block = 512, 4096
	size, err := deviceSize(data)
	if err != nil {
		return "", err
	}
	control, err := os.OpenFile("/dev/mapper/control", os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer control.Close()
	send := func(doing string, command uintptr, r *mapperRequest) error {
		r.Version = [3]uint32{unix.DM_VERSION_MAJOR}
		r.Data_size, r.Data_start = uint32(unsafe.Sizeof(*r)), uint32(unsafe.Offsetof(r.target))
		r.Flags = unix.DM_READONLY_FLAG
		copy(r.Name[:], "root")
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, control.Fd(), command, uintptr(unsafe.Pointer(r))); errno != 0 {
			return fmt.Errorf("%s: %w", doing, errno)
		}
		return nil
	}

	var created, table, resume mapperRequest
	copy(created.Uuid[:], fmt.Sprintf("CRYPT-VERITY-%x-root", rootHash[:16])) // as veritysetup names its own
	if err := send("create the device", unix.DM_DEV_CREATE, &created); err != nil {
		return "", err
	}
	table.Target_count, table.target.Length = 1, uint64(size/sector)
	copy(table.target.Target_type[:], "verity")
	// The tree starts in the second block, and has no salt.
	copy(table.parameters[:], fmt.Sprintf("1 %s %s %d %d %d 1 sha256 %x -", data, hashes, block, block, size/block, rootHash))
	if err := send("load its table", unix.DM_TABLE_LOAD, &table); err != nil {
		return "", err
	}
	return fmt.Sprintf("/dev/dm-%d", unix.Minor(created.Dev)), send("start it", unix.DM_DEV_SUSPEND, &resume)
}

func deviceSize(device string) (int64, error) {
	f, err := os.Open(device)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Seek(0, io.SeekEnd)
}
