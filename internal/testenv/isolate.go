//go:build linux

package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
)

// isolatedEnv is set inside the namespace.
const isolatedEnv = "NODEBAKE_TEST_ISOLATED"

// Isolate runs the tests in a network namespace that has only loopback, and exits. Call it from TestMain.
func Isolate(m *testing.M) {
	IsolateWith(m, func(context.Context, string) error { return nil })
}

// IsolateWith is Isolate, but first calls outside in the process that keeps the host's network.
// It gets the tests' temporary directory. The variables that it sets are inherited by the tests.
func IsolateWith(m *testing.M, outside func(ctx context.Context, tempDir string) error) {
	code, err := isolate(m, outside)
	if err != nil {
		fmt.Fprintln(os.Stderr, "run the tests in a network namespace:", err)
		code = 1
	}
	os.Exit(code)
}

func isolate(m *testing.M, outside func(context.Context, string) error) (int, error) {
	if os.Getenv(isolatedEnv) != "" {
		out, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput()
		if err != nil {
			return 0, fmt.Errorf("bring loopback up: %w: %s", err, out)
		}
		return m.Run(), nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// /tmp may be in memory, and images are large.
	dir, err := os.MkdirTemp("/var/tmp", "nodebake-e2e-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if err := outside(ctx, dir); err != nil {
		return 0, err
	}

	cmd := Command(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// With TMPDIR in dir, even tests that time out leave nothing behind.
	cmd.Env = append(os.Environ(), isolatedEnv+"=1", "TMPDIR="+dir)
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

// RequireIsolation fails a test that does not run under Isolate.
func RequireIsolation(t testing.TB) {
	t.Helper()
	if os.Getenv(isolatedEnv) == "" {
		t.Fatal("guests and servers need a network of their own: call Isolate from TestMain")
	}
}
