// Package hosttest has what the tests of the agent's packages share.
package hosttest

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/runlog"
)

// Machine is a running machine whose root is a temporary directory. It has no way to the real one.
type Machine struct {
	*host.Host
	t *testing.T
	// Calls are the commands that have run.
	Calls []string
	// Command, if set, returns a command's output. Otherwise each succeeds and prints nothing.
	Command func(argv []string) (string, error)
	// NICs, if set, returns the network interfaces.
	NICs func() []host.Interface
}

// New returns a machine with no files.
func New(t *testing.T) *Machine {
	m := &Machine{t: t}
	m.Host = &host.Host{Root: t.TempDir(), System: system{m: m}}
	return m
}

// Write writes a file.
func (m *Machine) Write(name, content string) {
	m.t.Helper()
	Must(m.t, m.WriteFile(name, []byte(content), 0o644))
}

// system panics on the methods that it does not have.
type system struct {
	host.System
	m *Machine
}

func (s system) Run(_ context.Context, argv ...string) (string, error) {
	s.m.Calls = append(s.m.Calls, strings.Join(argv, " "))
	if s.m.Command == nil {
		return "", nil
	}
	return s.m.Command(argv)
}

func (s system) Interfaces() ([]host.Interface, error) {
	if s.m.NICs == nil {
		return nil, nil
	}
	return s.m.NICs(), nil
}

// NIC returns a network interface with an MTU that is not the default.
func NIC(index int, name string, addrs ...string) host.Interface {
	nic := host.Interface{Index: index, Name: name, MTU: 1460}
	for _, addr := range addrs {
		nic.Addrs = append(nic.Addrs, netip.MustParseAddr(addr))
	}
	return nic
}

// Log returns a logger that writes to the test's output.
func Log(t *testing.T) *runlog.Logger {
	return runlog.New(slog.New(slog.NewTextHandler(t.Output(), nil)))
}

// Must ends the test if err is not nil.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantIn fails the test unless got, as text, contains each of parts.
func WantIn(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is missing from:\n%v", part, got)
		}
	}
}

// ReadEnvFile returns a variable of an EnvironmentFile. It asks sh, whose rules for double quotes systemd.exec(5) adopts.
func ReadEnvFile(t *testing.T, file, variable string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `. "$0" && printf %s "$`+variable+`"`, file).Output()
	Must(t, err)
	return string(out)
}
