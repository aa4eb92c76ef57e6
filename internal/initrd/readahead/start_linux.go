package readahead

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/readlist"
)

// donePath exists once the whole list has been read.
const donePath = paths.StateDir + "/readahead.done"

// Starter starts the process from /init. It logs what goes wrong, and the boot goes on without it.
type Starter struct {
	disk string
	log  func(string)
	// undecided says that only the mounted root can tell whether anything is left to read.
	undecided bool
}

// Begin starts the process at once if the disk, a device node, has never booted.
func Begin(disk string, enabled bool, log func(string)) *Starter {
	s := &Starter{disk: disk, log: log}
	if enabled {
		s.startIf(func(disk *os.File, list readlist.List) (bool, error) {
			mounted, err := wasMounted(disk, list.Writable*readlist.BlockSize)
			s.undecided = mounted
			return !mounted, err
		})
	}
	return s
}

// Resume starts the process if an earlier boot did not let it finish. /init calls it when all is mounted under root.
func (s *Starter) Resume(root string) {
	if s.undecided {
		s.startIf(func(*os.File, readlist.List) (bool, error) {
			_, err := os.Lstat(root + donePath)
			return errors.Is(err, fs.ErrNotExist), nil
		})
	}
	_ = os.Remove(readlist.Path) // it only takes memory
}

func (s *Starter) startIf(wanted func(disk *os.File, list readlist.List) (bool, error)) {
	if err := start(s.disk, wanted); err != nil {
		s.log(fmt.Sprintf("not reading ahead: %v", err))
	}
}

func start(device string, wanted func(*os.File, readlist.List) (bool, error)) error {
	disk, err := os.OpenFile(device, os.O_RDONLY|unix.O_DIRECT, 0)
	if err != nil {
		return err
	}
	defer disk.Close()
	file, err := os.Open(readlist.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	list, err := readList(file, disk)
	if err != nil {
		return err
	}
	if ok, err := wanted(disk, list); !ok || err != nil {
		return err
	}
	return spawn(disk, file)
}

func readList(file, disk *os.File) (readlist.List, error) {
	size, err := disk.Seek(0, io.SeekEnd)
	if err != nil {
		return readlist.List{}, err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, readlist.Size+1))
	if err != nil {
		return readlist.List{}, err
	}
	return readlist.Decode(data, size)
}

// wasMounted reports whether the ext4 file system at an offset has ever been mounted for writing.
func wasMounted(disk io.ReaderAt, offset int64) (bool, error) {
	const superblockAt, mountCountAt = 1024, 0x34
	superblock := sector()
	if _, err := disk.ReadAt(superblock, offset+superblockAt); err != nil {
		return false, err
	}
	return binary.LittleEndian.Uint16(superblock[mountCountAt:]) != 0, nil
}

// spawn passes the process all that it needs as open files, because /init is about to empty the initramfs.
func spawn(disk, list *os.File) error {
	kernelLog, err := os.OpenFile("/dev/kmsg", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer kernelLog.Close()
	parent, err := os.Open("/proc/self")
	if err != nil {
		return err
	}
	defer parent.Close()
	// The end for writing stays open until /init becomes systemd.
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer unix.Close(pipe[0])
	files := []uintptr{
		uintptr(pipe[0]), kernelLog.Fd(), kernelLog.Fd(),
		diskFD: disk.Fd(), listFD: list.Fd(), parentFD: parent.Fd(),
	}
	_, err = syscall.ForkExec("/proc/self/exe", []string{processName}, &syscall.ProcAttr{Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		return fmt.Errorf("start %s: %w", processName, err)
	}
	return nil
}
