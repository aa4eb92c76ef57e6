package install

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

func hostWithFiles(t *testing.T, files map[string]string) *host.Host {
	h := &host.Host{Root: t.TempDir()}
	for name, content := range files {
		if err := h.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return h
}

func TestAptLockTimesOutAsRetryable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locked := func(_ context.Context, _ string, c host.Command) error {
			fmt.Fprintln(c.Stdout, "E: Could not get lock /var/lib/dpkg/lock-frontend")
			return errors.New("exit status 100")
		}
		a := apt{exec: locked, retryDelay: 500 * time.Millisecond, log: slog.New(slog.DiscardHandler)}
		start := time.Now()
		err := a.install(t.Context(), nil, []string{"socat"})
		if f := fault.From(err); f.Code != fault.Install || !f.Retryable {
			t.Errorf("got %#v", f)
		}
		if waited := time.Since(start); waited < lockTimeout-time.Minute || waited > lockTimeout {
			t.Errorf("waited %s", waited)
		}
	})
}

func TestResolveOwner(t *testing.T) {
	h := hostWithFiles(t, map[string]string{
		"/etc/passwd": "app:x:990:980::/:/bin/false\nbroken:x:none:980::/:/bin/false\n",
		"/etc/group":  "staff:x:50:app\n",
	})
	for o, want := range map[owner]string{
		{User: "app", Group: "staff", UID: 1, GID: 2}: "990 50 true",
		{User: "root", Group: "root", UID: 1, GID: 2}: "0 0 true",
		{UID: 1, GID: 2}:                 "1 2 true",
		{User: "app", Group: "missing"}:  "990 0 false",
		{User: "missing", UID: 1}:        "0 0 false",
		{User: "broken", Group: "staff"}: "0 50 false",
	} {
		uid, gid, err := o.resolve(h)
		if got := fmt.Sprint(uid, gid, err == nil); got != want {
			t.Errorf("%+v: got %s (%v), want %s", o, got, err, want)
		}
	}
}

func TestResetIdentityKeepsWhatTheMachineHad(t *testing.T) {
	const kept, generated, iscsi = "/etc/nvme/hostid", "/etc/nvme/hostnqn", "/etc/iscsi/initiatorname.iscsi"
	absent := absentIdentityFiles(hostWithFiles(t, map[string]string{kept: "theirs"}))
	h := hostWithFiles(t, map[string]string{kept: "theirs", generated: "random", iscsi: "InitiatorName=random"})
	if err := resetIdentity(h, absent); err != nil {
		t.Fatal(err)
	}
	if h.Text(kept) != "theirs" || h.Exists(generated) || h.Text(iscsi) != "GenerateName=yes" {
		t.Errorf("got %q, %q and %q", h.Text(kept), h.Text(generated), h.Text(iscsi))
	}
}
