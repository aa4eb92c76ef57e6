package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

var mountPoints = []string{"/dev", "/proc", "/run"}

// resolverFile is where the image's /etc/resolv.conf leads.
const resolverFile = "/run/systemd/resolve/stub-resolv.conf"

// mount gives the root what commands expect to find. There is no /sys, which
// keeps the host's hardware out of packages' decisions.
func (r *root) mount() error {
	if err := unix.Sethostname([]byte("localhost")); err != nil {
		return fmt.Errorf("set the sandbox's host name: %w", err)
	}
	for _, step := range []func() error{r.mountProc, r.mountDev, r.mountRun, r.mountHostFiles, r.mountOverrides} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *root) mountProc() error {
	if err := r.mountAt("/proc", "proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("%w%s", err, userNamespaceHelp)
	}
	// When the build runs as root, a script's "sysctl -w" would otherwise reach the host.
	for _, p := range []string{"/proc/sys", "/proc/sysrq-trigger"} {
		if _, err := os.Stat(r.path(p)); err != nil {
			continue
		}
		if err := r.bindReadOnly(p, r.path(p)); err != nil {
			return err
		}
	}
	return nil
}

func (r *root) mountDev() error {
	if err := r.mountAt("/dev", "tmpfs", "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	for _, dev := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		if err := errors.Join(os.WriteFile(r.path(dev), nil, 0o666), r.mountAt(dev, dev, "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Symlink("/proc/self/fd", r.path("/dev/fd")),
		os.Symlink("fd/0", r.path("/dev/stdin")),
		os.Symlink("fd/1", r.path("/dev/stdout")),
		os.Symlink("fd/2", r.path("/dev/stderr")),
		os.Symlink("pts/ptmx", r.path("/dev/ptmx")),
		os.Mkdir(r.path("/dev/shm"), 0o755),
		unix.Chmod(r.path("/dev/shm"), 0o1777),
		os.Mkdir(r.path("/dev/pts"), 0o755),
		r.mountAt("/dev/pts", "devpts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666"),
	)
}

func (r *root) mountRun() error {
	if err := r.mountAt("/run", "tmpfs", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(r.path("/run/lock"), 0o755), unix.Chmod(r.path("/run/lock"), 0o1777)); err != nil {
		return err
	}
	if r.options.Input != "" {
		if err := errors.Join(os.Mkdir(r.path(InputDir), 0o755), r.bindReadOnly(InputDir, r.options.Input)); err != nil {
			return err
		}
	}
	if !r.options.Network {
		return nil
	}
	resolver, _ := os.ReadFile("/etc/resolv.conf")
	return errors.Join(os.MkdirAll(filepath.Dir(r.path(resolverFile)), 0o755), os.WriteFile(r.path(resolverFile), resolver, 0o644))
}

func (r *root) mountHostFiles() error {
	if len(r.options.Files)+len(r.options.Mounts) == 0 {
		return nil
	}
	if err := os.Mkdir(r.path(HostDir), 0o755); err != nil {
		return err
	}
	for p, content := range r.options.Files {
		if err := os.WriteFile(r.path(p), content, 0o600); err != nil {
			return err
		}
	}
	for p, dir := range r.options.Mounts {
		if err := errors.Join(os.Mkdir(r.path(p), 0o755), r.bindReadOnly(p, dir)); err != nil {
			return err
		}
	}
	return nil
}

func (r *root) mountOverrides() error {
	overrides := map[string]string{}
	if r.options.Network {
		overrides["/etc/hosts"] = "/etc/hosts"
	}
	maps.Copy(overrides, r.options.Overrides)
	for _, p := range slices.Sorted(maps.Keys(overrides)) {
		if _, err := os.Stat(overrides[p]); err != nil || !r.hasNoSymlink(p) {
			continue
		}
		if err := r.bindReadOnly(p, overrides[p]); err != nil {
			return err
		}
	}
	return nil
}

// hasNoSymlink reports whether p exists with no symlink on the way, which the kernel would resolve against the host's root.
func (r *root) hasNoSymlink(p string) bool {
	dir, dirErr := filepath.EvalSymlinks(r.dir)
	resolved, err := filepath.EvalSymlinks(r.path(p))
	return dirErr == nil && err == nil && resolved == filepath.Join(dir, p)
}

func (r *root) mountAt(p, source, fsType string, flags uintptr, data string) error {
	if !r.hasNoSymlink(p) {
		return fmt.Errorf("mount %s in the sandbox: it is missing or a symlink", p)
	}
	if err := unix.Mount(source, r.path(p), fsType, flags, data); err != nil {
		return fmt.Errorf("mount %s in the sandbox: %w", p, err)
	}
	r.mounts = append(r.mounts, r.path(p))
	return nil
}

func (r *root) bindReadOnly(p, source string) error {
	if err := r.mountAt(p, source, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	var info unix.Statfs_t
	if err := unix.Statfs(r.path(p), &info); err != nil {
		return fmt.Errorf("make %s read-only in the sandbox: %w", p, err)
	}
	// A user namespace may not drop these flags; the ST_ and MS_ values are the same.
	locked := uintptr(info.Flags) & (unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	if err := unix.Mount("", r.path(p), "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|locked, ""); err != nil {
		return fmt.Errorf("make %s read-only in the sandbox: %w", p, err)
	}
	return nil
}

// unmount removes our mounts. A command's own ended with its mount namespace.
func (r *root) unmount() {
	for _, p := range slices.Backward(r.mounts) {
		_ = unix.Unmount(p, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
	r.mounts = nil
}
