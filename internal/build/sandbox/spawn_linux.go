package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

const userNamespaceHelp = `
    nodebake installs packages in a user namespace. To allow those, run as root whichever applies:
      sysctl -w user.max_user_namespaces=15000
      sysctl -w kernel.unprivileged_userns_clone=1                (Debian)
      sysctl -w kernel.apparmor_restrict_unprivileged_userns=0    (Ubuntu 24.04 and later)
    In Docker or Podman, start the container with --privileged.`

// spawn starts the sandbox's process and gives it its ids.
func (s *Sandbox) spawn(ctx context.Context) error {
	theirRequests, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirRequests.Close()
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		return errors.Join(err, requests.Close())
	}
	defer theirReplies.Close()
	files, theirFiles, err := socketPair()
	if err != nil {
		return errors.Join(err, requests.Close(), replies.Close())
	}
	defer theirFiles.Close()
	s.requests, s.replies, s.files = requests, replies, files
	s.process = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{waitingName}, Env: []string{}, Dir: "/",
		Stderr: s.stderr, ExtraFiles: []*os.File{theirRequests, theirReplies, theirFiles},
		SysProcAttr: &syscall.SysProcAttr{
			// In a session of its own it outlives Ctrl-C for long enough to clean up.
			Setsid: true,
			Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
				syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
		},
	}
	if err := s.process.Start(); err != nil {
		_, _, _ = requests.Close(), replies.Close(), files.Close()
		// The kernel says ENOSPC for "too many namespaces", which must not pass for a full disk.
		if errors.Is(err, syscall.ENOSPC) {
			err = errors.New("the limit on them is reached")
		}
		return fmt.Errorf("cannot create a user namespace: %w%s", err, userNamespaceHelp)
	}
	if err = mapIDs(ctx, s.process.Process.Pid); err == nil {
		_, err = requests.Write([]byte{0})
	}
	if err != nil {
		s.Close()
	}
	return err
}

func socketPair() (*net.UnixConn, *os.File, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "files"), os.NewFile(uintptr(fds[1]), "files")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

// idKind is users' ids or groups'.
type idKind struct {
	file, tool, ranges string
	own                int
}

func idKinds() []idKind {
	return []idKind{{"uid_map", "newuidmap", "/etc/subuid", os.Geteuid()}, {"gid_map", "newgidmap", "/etc/subgid", os.Getegid()}}
}

// first returns the first subordinate id that this user can give a sandbox.
func (k idKind) first(ctx context.Context) (string, error) {
	first, err := subordinateRange(ctx, k.ranges)
	if _, missing := exec.LookPath(k.tool); missing != nil {
		err = errors.Join(fmt.Errorf("building without root needs %s: install the package uidmap", k.tool), err)
	}
	return first, err
}

// CheckIDs says where a sandbox's ids would come from.
func CheckIDs(ctx context.Context) (string, error) {
	if os.Geteuid() == 0 {
		return "root needs no subordinate ids", nil
	}
	var found []string
	for _, k := range idKinds() {
		first, err := k.first(ctx)
		if err != nil {
			return "", err
		}
		found = append(found, "from "+first+" in "+k.ranges)
	}
	return strings.Join(found, ", and "), nil
}

// mapIDs gives the process ids 0 to 65535: root's own, or a user's one and their subordinate ones.
func mapIDs(ctx context.Context, pid int) error {
	for _, m := range idKinds() {
		if os.Geteuid() == 0 {
			if err := mapAsRoot(pid, m.file); err != nil {
				return err
			}
			continue
		}
		first, err := m.first(ctx)
		if err != nil {
			return err
		}
		args := []string{strconv.Itoa(pid), "0", strconv.Itoa(m.own), "1", "1", first, strconv.Itoa(ids - 1)}
		out, err := exec.CommandContext(ctx, m.tool, args...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s: %w: %s%s", m.tool, err, out, userNamespaceHelp)
		}
	}
	return nil
}

// mapAsRoot maps each id to itself. In a container root's own ids may be several
// ranges, and the kernel wants a line for each.
func mapAsRoot(pid int, file string) error {
	own, err := os.ReadFile("/proc/self/" + file)
	if err == nil {
		err = os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), identityMap(string(own)), 0)
	}
	if err != nil {
		return fmt.Errorf("cannot give the sandbox its ids: %w%s", err, userNamespaceHelp)
	}
	return nil
}
