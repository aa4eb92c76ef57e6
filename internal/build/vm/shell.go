package vm

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
)

// shellName names the virtio port, and the credential that holds the script.
const shellName = "nodebake.shell"

var (
	//go:embed shell.service
	shellUnit string
	//go:embed shell.bash
	shellScript string
)

// shellCredentials have systemd-debug-generator(8) start the shell, for this boot only.
var shellCredentials = map[string][]byte{
	shellName: []byte(shellScript),
	"systemd.extra-unit.nodebake-shell.service": []byte(shellUnit),
	"systemd.unit-dropin.sysinit.target":        []byte("[Unit]\nWants=nodebake-shell.service\n"),
}

// Result is how a script ended.
type Result struct {
	// Output is its standard output and error as text, less the final newlines.
	Output   string
	ExitCode int
}

// Run runs a bash script as root in the guest, under "set -euo pipefail". It
// waits for the guest to boot far enough, which is well before multi-user.target.
// Scripts run one at a time, and a script runs to its end even if ctx is cancelled.
func (m *Machine) Run(ctx context.Context, script string) (Result, error) {
	return m.shell.run(ctx, script)
}

// Output is Run for a script that should succeed.
func (m *Machine) Output(ctx context.Context, script string) (string, error) {
	r, err := m.Run(ctx, script)
	if err != nil {
		return "", err
	}
	if r.ExitCode != 0 {
		return r.Output, fmt.Errorf("exit status %d: %s", r.ExitCode, r.Output)
	}
	return r.Output, nil
}

// shell is the host's end of shell.bash.
type shell struct {
	alive    context.Context
	requests chan request
	lastID   atomic.Int64
}

type request struct {
	id, script string
	reply      chan Result
}

func newShell(alive context.Context, conn net.Conn) *shell {
	s := &shell{alive: alive, requests: make(chan request)}
	go s.serve(conn)
	return s
}

// serve ends when conn closes; callers learn why from alive.
func (s *shell) serve(conn net.Conn) {
	replies := bufio.NewReader(conn)
	for {
		select {
		case <-s.alive.Done():
			return
		case r := <-s.requests:
			// QEMU leaves the request in the socket until the guest opens the port.
			if _, err := fmt.Fprintf(conn, "%s %s\x00", r.id, r.script); err != nil {
				return
			}
			result, err := readReply(replies, r.id)
			if err != nil {
				return
			}
			r.reply <- result
		}
	}
}

func readReply(replies *bufio.Reader, id string) (Result, error) {
	for {
		frame, err := replies.ReadString(0)
		if err != nil {
			return Result{}, err
		}
		rest, ours := strings.CutPrefix(strings.TrimSuffix(frame, "\x00"), id+" ")
		status, output, _ := strings.Cut(rest, " ")
		if code, err := strconv.Atoi(status); ours && err == nil {
			return Result{Output: output, ExitCode: code}, nil
		}
	}
}

func (s *shell) run(ctx context.Context, script string) (Result, error) {
	if strings.Contains(script, "\x00") {
		return Result{}, errors.New("a script cannot hold a NUL byte")
	}
	r := request{id: strconv.FormatInt(s.lastID.Add(1), 10), script: script, reply: make(chan Result, 1)}
	for send := s.requests; ; {
		select {
		case send <- r:
			send = nil
		case result := <-r.reply:
			return result, nil
		case <-ctx.Done():
			return Result{}, context.Cause(ctx)
		case <-s.alive.Done():
			return Result{}, context.Cause(s.alive)
		}
	}
}
