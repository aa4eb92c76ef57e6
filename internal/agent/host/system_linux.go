package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/limit"
)

// Machine returns the System that this process runs on.
func Machine() (System, error) { return linux{}, nil }

type linux struct{}

func (linux) Run(ctx context.Context, argv ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err == nil {
		return string(out), nil
	}
	err = fmt.Errorf("%s: %w", strings.Join(argv, " "), err)
	if message := strings.Join(strings.Fields(stderr.String()), " "); message != "" {
		err = fmt.Errorf("%w: %s", err, message)
	}
	return string(out), err
}

func (linux) Exec(ctx context.Context, c Command) error {
	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), c.Env...), bytes.NewReader(c.Stdin), c.Stdout, c.Stderr
	cmd.Dir = c.Dir
	if c.Input != nil {
		cmd.Stdin = c.Input
	}
	// A daemon that the command leaves behind may keep its output open.
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

func (linux) SetHostname(name string) error {
	return os.NewSyscallError("sethostname", unix.Sethostname([]byte(name)))
}

func (linux) Mount(m Mount) error {
	if err := mount(m); err != nil {
		return fmt.Errorf("mount %s: %w", m, err)
	}
	return nil
}

func mount(m Mount) error {
	var flags, readOnly uintptr
	propagation := uintptr(unix.MS_PRIVATE)
	if m.Type == "" {
		flags = unix.MS_BIND
	}
	if m.Shared {
		flags |= unix.MS_REC
		propagation = unix.MS_SHARED | unix.MS_REC
	}
	if m.ReadOnly {
		readOnly = unix.MS_RDONLY
	}
	mounted, err := mountinfo.Mounted(m.Target)
	if err != nil {
		return err
	}
	if !mounted {
		if err := unix.Mount(m.Source, m.Target, m.Type, flags|readOnly, ""); err != nil {
			return err
		}
	}
	// The rest is harmless to repeat, and a killed run may not have reached it.
	if err := unix.Mount("", m.Target, "", propagation, ""); err != nil {
		return err
	}
	if m.Type == "" && m.ReadOnly {
		return unix.Mount("", m.Target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
	}
	return nil
}

func (linux) ReadVolume(device string, names ...string) (map[string][]byte, error) {
	dir, err := os.MkdirTemp("/run", "nodebake-volume-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(dir)

	const flags = unix.MS_RDONLY | unix.MS_NODEV | unix.MS_NOSUID | unix.MS_NOEXEC
	first, second := "iso9660", "vfat"
	if strings.HasPrefix(device, "/dev/sr") {
		// A disc may be both, and then only UDF has the files' real names.
		first, second = "udf", "iso9660"
	}
	if firstErr := unix.Mount(device, dir, first, flags, ""); firstErr != nil {
		if err := unix.Mount(device, dir, second, flags, ""); err != nil {
			return nil, fmt.Errorf("mount %s: as %s: %w; as %s: %w", device, first, firstErr, second, err)
		}
	}
	defer func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }()

	files := map[string][]byte{}
	for _, name := range names {
		data, err := limit.ReadUserDataFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read %s on %s: %w", name, device, err)
		}
		files[name] = data
	}
	return files, nil
}

func (linux) Interfaces() ([]Interface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var up []Interface
	for _, nic := range all {
		if nic.Flags&net.FlagUp == 0 || nic.Flags&net.FlagLoopback != 0 {
			continue
		}
		addrs, err := nic.Addrs()
		if err != nil {
			return nil, err
		}
		found := Interface{Index: nic.Index, MTU: nic.MTU, Name: nic.Name}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				found.Addrs = append(found.Addrs, prefix.Addr())
			}
		}
		up = append(up, found)
	}
	slices.SortFunc(up, func(a, b Interface) int { return a.Index - b.Index })
	return up, nil
}
