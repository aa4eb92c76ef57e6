package readahead

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// processName is the process's first argument, by which the binary knows what it is to do.
const processName = "nodebake-readahead"

// The files that the process inherits. Its standard input ends when /init has left the initramfs,
// and its output goes to the kernel's log.
const (
	diskFD = iota + 3
	listFD
	// parentFD is /init's directory in /proc. This process stays in the initramfs, and finds the real root through it.
	parentFD
)

// Active reports whether this is the process that Starter starts.
func Active() bool { return len(os.Args) == 1 && os.Args[0] == processName }

// Main reads the list's blocks, and exits.
func Main() {
	const warning, info = "<4>", "<6>"
	report := func(message string) { fmt.Print(info + processName + ": " + message + "\n") }
	if err := run(report); err != nil {
		fmt.Print(warning + processName + ": stopped until the next boot: " + err.Error() + "\n")
		os.Exit(1)
	}
	os.Exit(0)
}

func run(report func(string)) error {
	disk := os.NewFile(diskFD, "the disk")
	list, err := readList(os.NewFile(listFD, "the list"), disk)
	if err != nil {
		return err
	}
	r := &reader{disk: disk}
	start := time.Now()
	progress := func(what string) {
		report(fmt.Sprintf("%s after %.1f s: %d blocks read, %d of them cold", what, time.Since(start).Seconds(), r.read, r.cold))
	}
	if err := r.readAll(list.Boot, bootDepth); err != nil {
		return err
	}
	progress("the system is loaded")
	if err := setIdlePriority(); err != nil {
		return err
	}
	if err := r.readAll(list.Images, imageDepth); err != nil {
		return err
	}
	progress("the images are loaded")
	return markDone()
}

// setIdlePriority covers all threads, since the process is alone in its group. See ioprio_set(2).
func setIdlePriority() error {
	const whoGroup, classIdle, classShift = 2, 3, 13
	if _, _, errno := unix.Syscall(unix.SYS_IOPRIO_SET, whoGroup, 0, classIdle<<classShift); errno != 0 {
		return fmt.Errorf("set the I/O priority: %w", errno)
	}
	return nil
}

func markDone() error {
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	// O_EXCL follows no link that a sealed node's state partition may have there.
	fd, err := unix.Openat(parentFD, "root"+donePath, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o644)
	switch {
	case errors.Is(err, unix.EEXIST):
		return nil
	case err != nil:
		return fmt.Errorf("create %s: %w", donePath, err)
	}
	return unix.Close(fd)
}
