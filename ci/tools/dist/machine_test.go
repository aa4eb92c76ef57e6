//go:build e2e && slow && linux

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/testenv"
)

// machine is a throw-away Debian root with only apt and an ordinary user. It cannot see the checkout.
type machine struct {
	root string
	// downloads is its /downloads, which the test may write to.
	downloads string
}

// asRoot gives real root, unlike a user namespace, in which there are too few ids to give a user subordinate ones.
func asRoot(argv ...string) []string {
	if os.Geteuid() != 0 {
		return append([]string{"sudo", "--non-interactive"}, argv...)
	}
	return argv
}

func newMachine(t *testing.T) *machine {
	tarball := harness.Prepare(t, "bare", `mmdebstrap --mode=root --variant=apt --include=passwd,mount --aptopt="$WORK/apt.conf" \
		--dpkgopt=force-unsafe-io trixie "$WORK/root" "$WORK/debian.sources"
	rm -f "$WORK"/root/etc/apt/{sources.list,sources.list.d/*,apt.conf.d/99mmdebstrap}
	tar -C "$WORK/root" --exclude='./dev/*' -cf root.tar .`) + "/root.tar"
	// /tmp may be in memory, and may not honour the setuid bit of newuidmap.
	root, err := os.MkdirTemp("/var/tmp", "nodebake-dist-") //nolint:usetesting // see above
	must(t, err)
	t.Cleanup(func() {
		_, err := capture(context.WithoutCancel(t.Context()), nil, asRoot("rm", "-rf", "--one-file-system", root)...)
		must(t, err)
	})
	m := &machine{root: root, downloads: filepath.Join(root, "downloads")}
	must(t, os.Mkdir(m.downloads, 0o755))
	// A copy, since only its owner can read all of the mirror.
	testenv.Output(t, "cp", "-r", "--no-preserve=mode", testenv.Path(t, ".tools/mirror"), root)
	_, err = capture(t.Context(), nil, asRoot("tar", "-C", root, "--numeric-owner", "-xf", tarball)...)
	must(t, err)

	// Its apt reaches Debian as the host's does.
	config := apt.DefaultConfig(runtime.GOARCH)
	m.put(t, "debian.sources", apt.SourcesList(config.Sources(t.Context()), func(int) string { return "/usr/share/keyrings/debian-archive-keyring.gpg" }))
	m.put(t, "apt.conf", append([]byte(`Acquire::https::CAInfo "/downloads/ca-certificates.crt";`+"\n"), apt.New(config, fetch.Options{}).NetworkSettings(t.Context())...))
	testenv.Output(t, "cp", "--dereference", "/etc/ssl/certs/ca-certificates.crt", "/etc/resolv.conf", "/etc/hosts", m.downloads)
	m.admin(t, `cd /downloads; cp debian.sources /etc/apt/sources.list.d; cp apt.conf /etc/apt; cp --remove-destination resolv.conf hosts /etc
		useradd --create-home user; apt-get -qq --error-on=any update`)
	return m
}

func (m *machine) put(t *testing.T, name string, data []byte) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(m.downloads, name), data, 0o644))
}

func (m *machine) command(t *testing.T, argv ...string) *exec.Cmd {
	argv = asRoot(slices.Concat([]string{"unshare", "--mount", "--pid", "--kill-child", "bash", "testdata/enter.bash", m.root}, argv)...)
	return exec.CommandContext(t.Context(), argv[0], argv[1:]...)
}

// admin runs a script as root.
func (m *machine) admin(t *testing.T, script string) string {
	t.Helper()
	return succeed(t, m.command(t, "DEBIAN_FRONTEND=noninteractive", "bash", "-euo", "pipefail", "-c", script))
}

// user runs a script as the ordinary user, under the programs in wrap, in a new and empty directory.
func (m *machine) user(t *testing.T, script string, wrap ...string) string {
	t.Helper()
	return succeed(t, m.command(t, slices.Concat(
		[]string{"HOME=/home/user", "PATH=/usr/bin", "NODEBAKE_MIRROR=/mirror", "NODEBAKE_MIRROR_ONLY=1", "CHECKPOINT_DISABLE=1"}, wrap,
		[]string{"setpriv", "--reuid=user", "--regid=user", "--clear-groups", "bash", "-euo", "pipefail", "-c", `cd "$(mktemp -d -p ~)"; ` + script},
	)...))
}

// succeed returns all that a command printed.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd.Args[len(cmd.Args)-1], err, out)
	}
	return strings.TrimSpace(string(out))
}
