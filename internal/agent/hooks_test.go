package agent

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/status"
)

func TestFailingHook(t *testing.T) {
	m := newHostMachine(t, worker+`hooks:
  beforeKubelet:
    - echo ran >>first
    - |
      for i in 1 2 3 4 5 6 7 8; do echo line $i; done
      printf '%020000d\n'
      printf -- '-----BEGIN PRIVATE KEY-----\nhunter\n-----END PRIVATE KEY-----\n'
      printf 'no such %s' $TOKEN >&2
      test -f fixed
      echo goes on
`)
	wantIn(t, LoginMessage(m.files), "has not started")
	var failure *status.Failure
	if err := m.run(m.options()); !errors.As(err, &failure) || failure.ExitCode != int(fault.Hook) || m.files.Exists(kubeletEnv) {
		t.Fatalf("got %v", err)
	}
	wantIn(t, failure.Cause, "hooks.beforeKubelet[1]: exit status 1; its last output:\n  line 7\n  line 8\n  (a line that is too long to show)\n  [redacted]\n  no such abcdef.[redacted]")
	wantIn(t, LoginMessage(m.files), "BROKEN", "hooks.beforeKubelet[1]", "nodebake-agent status")
	var table strings.Builder
	s := m.status()
	for i := range s.Steps {
		s.Steps[i].Seconds = 0
	}
	must(t, s.WriteTable(&table, false))
	wantIn(t, table.String(), "before-kubelet  failed", fmt.Sprintf("(%d quick)", len(s.Steps)-1))
	must(t, s.WriteTable(&table, true))
	wantIn(t, table.String(), "kubelet-config")
	if strings.Contains(m.output.String(), "hunter") {
		t.Errorf("a key is in the log:\n%s", &m.output)
	}

	m.write("/fixed", "")
	m.kubelet = func() {
		wantIn(t, LoginMessage(m.files), "under way")
		m.joinAsKubeletDoes()
	}
	m.provision()
	if got := m.files.Text("/first") + LoginMessage(m.files); got != "ran" {
		t.Errorf("the first hook and the login message give %q", got)
	}
}

func TestAHookThatRebootsIsGivenUp(t *testing.T) {
	const maxHookBoots = 3
	m, runs := newMachine(t), 0
	m.configure(worker + "hooks: {beforeKubelet: [reboot]}\n")
	m.commands["/bin/bash"] = func(host.Command) error {
		runs++
		return fmt.Errorf("signal: terminated")
	}
	var err error
	for boot := range maxHookBoots + 2 {
		m.boot(fmt.Sprint("boot-", boot))
		err = m.run(m.options())
	}
	wantIn(t, err, "has not finished in 3 boots", "reboot: true")
	if runs != maxHookBoots {
		t.Errorf("the hook ran %d times", runs)
	}
}
