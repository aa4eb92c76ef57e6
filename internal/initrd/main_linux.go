package initrd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/initrd/readahead"
)

const newRoot = "/sysroot"

// Active reports whether this process is the initramfs's /init, or the process that it starts to read ahead.
// Being process 1 is not enough, since the agent may be that in a container.
func Active() bool {
	if os.Getpid() != 1 {
		return readahead.Active()
	}
	var fs unix.Statfs_t
	if unix.Statfs(IndexPath, &fs) != nil {
		return false
	}
	return uint32(fs.Type) == unix.TMPFS_MAGIC || uint32(fs.Type) == unix.RAMFS_MAGIC
}

// Main boots the machine and never returns. On failure it says why and exits;
// the kernel then panics, and reboots as panic= on its command line tells it to.
func Main() {
	if readahead.Active() {
		readahead.Main()
	}
	log(fmt.Sprintf("cannot boot: %v", boot(context.Background())))
	// A serial port sends in the background, and the panic would cut it short.
	_ = unix.IoctlSetInt(unix.Stderr, unix.TCSBRK, 1)
	os.Exit(1)
}

// log writes to every console. Standard error is only the last of them.
func log(message string) {
	line := "nodebake initramfs: " + message + "\n"
	fmt.Fprint(os.Stderr, line)
	active, _ := readAttribute("/sys/class/tty/console/active")
	consoles := strings.Fields(active)
	for _, name := range consoles[:max(0, len(consoles)-1)] {
		// Without O_NONBLOCK, opening a serial port may wait for a carrier.
		if f, err := os.OpenFile("/dev/"+name, os.O_WRONLY|unix.O_NOCTTY|unix.O_NONBLOCK, 0); err == nil {
			fmt.Fprint(f, line)
			f.Close() // this waits until the port has sent it
		}
	}
}

// boot only returns if it fails.
func boot(ctx context.Context) error {
	for _, m := range kernelMounts {
		if err := mount(m.fsType, m.dir, m.fsType, m.flags, m.data); err != nil {
			return err
		}
	}
	line, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	opts, err := parseCommandLine(string(line))
	if err != nil {
		return err
	}
	drivers, err := readIndex()
	if err != nil {
		return err
	}
	// Under Secure Boot the kernel forbids this. The machine may well have nothing on that controller.
	if err := enableIDE("/sys"); err != nil {
		log(fmt.Sprintf("IDE drives will not be seen: %v", err))
	}
	// Listening starts before sysfs is first read, so that no device is missed.
	events, err := listen()
	if err != nil {
		return err
	}
	defer events.Close()
	modules := newLoader("/sys", drivers, insertModule)
	s := search{sys: "/sys", dev: "/dev", modules: modules, wait: events.wait, log: log}
	device, err := s.find(ctx, opts.partUUID, opts.wait)
	if err != nil {
		return err
	}
	ahead := readahead.Begin(s.node(s.disk), !opts.noReadAhead, log)
	modules.request("fs-" + opts.fsType)
	if opts.rootHash != nil {
		err = mountSealed(ctx, &s, device, opts)
	} else {
		flags, data := mountOptions(opts)
		err = mount(device, newRoot, opts.fsType, flags, data)
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, modules.report())
	}
	ahead.Resume(newRoot)
	if err := switchRoot(); err != nil {
		return err
	}
	return execInit(opts.inits)
}

// kernelMounts have the options that systemd would give them, since it keeps the mounts that it finds.
var kernelMounts = []struct {
	dir, fsType string
	flags       uintptr
	data        string
}{
	{"/dev", "devtmpfs", unix.MS_NOSUID, "mode=0755"},
	{"/proc", "proc", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC, ""},
	{"/sys", "sysfs", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC, ""},
}

func mount(source, dir, fsType string, flags uintptr, data string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, dir, fsType, flags, data); err != nil {
		return fmt.Errorf("mount %s on %s as %s with options %q: %w", source, dir, fsType, data, err)
	}
	return nil
}

// mountFlags are the mount options that are flags of the system call.
var mountFlags = map[string]uintptr{
	"defaults": 0, "ro": unix.MS_RDONLY, "nodev": unix.MS_NODEV, "nosuid": unix.MS_NOSUID,
	"noatime": unix.MS_NOATIME, "nodiratime": unix.MS_NODIRATIME, "relatime": unix.MS_RELATIME,
	"strictatime": unix.MS_STRICTATIME, "lazytime": unix.MS_LAZYTIME,
	"sync": unix.MS_SYNCHRONOUS, "dirsync": unix.MS_DIRSYNC,
}

// mountOptions splits rootflags as mount(8) would: file systems reject those in mountFlags.
func mountOptions(opts options) (flags uintptr, data string) {
	if opts.readOnly {
		flags = unix.MS_RDONLY
	}
	var rest []string
	for option := range strings.SplitSeq(opts.flags, ",") {
		if flag, ok := mountFlags[option]; ok {
			flags |= flag
		} else if option != "" {
			rest = append(rest, option)
		}
	}
	return flags, strings.Join(rest, ",")
}

func readIndex() (drivers []Driver, err error) {
	raw, err := os.ReadFile(IndexPath)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(raw, &drivers); err != nil {
		return nil, fmt.Errorf("%s: %w", IndexPath, err)
	}
	return drivers, nil
}

func insertModule(name string) error {
	f, err := os.Open(filepath.Join(ModuleDir, name+".ko"))
	if err != nil {
		return err
	}
	defer f.Close()
	if err := unix.FinitModule(int(f.Fd()), "", 0); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// switchRoot puts the new root on top of the initramfs, which cannot be
// unmounted: its memory is freed only by deleting its files.
func switchRoot() error {
	for _, m := range kernelMounts {
		if err := unix.Mount(m.dir, newRoot+m.dir, "", unix.MS_MOVE, ""); err != nil {
			return fmt.Errorf("move %s to the root file system: %w", m.dir, err)
		}
	}
	if err := errors.Join(os.Remove(InitPath), os.RemoveAll(ModuleDir), os.RemoveAll(MicrocodeRoot)); err != nil {
		log(fmt.Sprintf("free the initramfs: %v", err))
	}
	if err := enterRoot(); err != nil {
		return fmt.Errorf("switch to the root file system: %w", err)
	}
	return nil
}

func enterRoot() error {
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	return unix.Chroot(".")
}

// execInit passes on the arguments and environment that the kernel made from its command line.
func execInit(candidates []string) error {
	var failures []error
	for _, binary := range candidates {
		err := unix.Exec(binary, append([]string{binary}, os.Args[1:]...), os.Environ())
		failures = append(failures, fmt.Errorf("run %s from the root file system: %w", binary, err))
	}
	return errors.Join(failures...)
}
