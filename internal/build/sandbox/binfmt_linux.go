package sandbox

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// registerEmulator has the kernel run another architecture's binaries through the emulator, in this user namespace only.
// A kernel without a table for each namespace refuses the mount, so the host's table is never touched.
func (r *root) registerEmulator(e *Emulator, buf []byte) error {
	var err error
	if r.binfmt, err = mountBinfmt(); err != nil {
		return fmt.Errorf("%w: mount binfmt_misc: %w%s", ErrNoEmulation, err, emulationHelp)
	}
	// With the flag F the kernel holds the file open, so it needs no name once it is registered.
	file := r.path("/emulator")
	defer os.Remove(file)
	if err := errors.Join(writeContent(file, &e.Binary, buf), os.Chmod(file, 0o755)); err != nil {
		return fmt.Errorf("write the emulator: %w", err)
	}
	// The cache's path may hold the rule's separator, so the rule has a relative one.
	if err := os.Chdir(r.dir); err != nil {
		return err
	}
	defer func() { _ = os.Chdir("/") }()
	if err := r.writeBinfmt("register", e.rule("emulator")); err != nil {
		return fmt.Errorf("%w: register the emulator: %w%s", ErrNoEmulation, err, emulationHelp)
	}
	return nil
}

// mountBinfmt opens this namespace's binfmt_misc, and attaches it nowhere.
func mountBinfmt() (*os.File, error) {
	config, err := unix.Fsopen("binfmt_misc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "binfmt_misc"), nil
}

func (r *root) writeBinfmt(name, text string) error {
	fd, err := unix.Openat(int(r.binfmt.Fd()), name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(text))
	return err
}

// addShortcuts fills NativeDir, and registers a rule for each shortcut. The kernel tries the newest rule first.
func (r *root) addShortcuts() error {
	e := r.options.Emulator
	native := slices.Clone(e.Native)
	for i := range native {
		native[i].Path = path.Join(NativeDir, native[i].Path)
	}
	if err := r.create(native, nil); err != nil {
		return err
	}
	for i, s := range e.Shortcuts {
		if r.hasOtherFile(s.Path, s.SHA256) {
			continue
		}
		if err := r.writeBinfmt("register", fmt.Sprintf(":%d:M::%s::%s:P", i, escaped(s.Head), s.Interpreter)); err != nil {
			return fmt.Errorf("register the shortcut for %s: %w", s.Path, err)
		}
	}
	return nil
}

func (r *root) removeShortcuts() {
	for i := range r.options.Emulator.Shortcuts {
		_ = r.writeBinfmt(strconv.Itoa(i), "-1")
	}
}

// hasOtherFile reports whether something is at p that is not a file with this digest.
func (r *root) hasOtherFile(p string, digest [sha256.Size]byte) bool {
	info, err := os.Lstat(r.path(p))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if err != nil || !info.Mode().IsRegular() || !r.hasNoSymlink(p) {
		return true
	}
	content, err := os.ReadFile(r.path(p))
	return err != nil || sha256.Sum256(content) != digest
}

// rule matches the header of a 64-bit, little-endian executable or shared object of the emulator's machine.
// The format is in the kernel's Documentation/admin-guide/binfmt-misc.rst. P passes the program its own argv[0],
// and C honours its setuid bit, as sudo needs.
func (e *Emulator) rule(interpreter string) string {
	const osABI, kind, machine = 7, 16, 18 // offsets in the header
	magic := make([]byte, machine)
	copy(magic, "\x7fELF\x02\x01\x01")
	magic[kind] = 2
	magic = binary.LittleEndian.AppendUint16(magic, uint16(e.Machine))
	mask := slices.Repeat([]byte{0xff}, len(magic))
	mask[osABI], mask[kind] = 0, 0xfe // ET_EXEC is 2, and ET_DYN 3
	return fmt.Sprintf(":nodebake:M::%s:%s:%s:PCF", escaped(magic), escaped(mask), interpreter)
}

func escaped(data []byte) string {
	var out strings.Builder
	for _, b := range data {
		fmt.Fprintf(&out, `\x%02x`, b)
	}
	return out.String()
}
