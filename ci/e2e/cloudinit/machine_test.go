//go:build e2e && slow

package cloudinit

import (
	"context"
	"embed"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/testenv"
)

//go:embed bin machine.bash probe.py
var scripts embed.FS

// facts is what probe.py finds. A fact that is absent is "".
type facts map[string]string

// A program is the shell script that provisions a machine from the NoCloud seed in /run/test/share/seed.
type program string

const (
	// The stages are those of Debian's units, which go on after one has failed.
	cloudInit program = `
echo '{datasource_list: [NoCloud], network: {config: disabled}, datasource: {NoCloud: {seedfrom: "file:///run/test/share/seed/"}}}' \
	>/etc/cloud/cloud.cfg.d/99-test.cfg
status=0
cloud-init init --local || status=$?
cloud-init init || status=$?
cloud-init modules --mode=config || status=$?
cloud-init modules --mode=final || status=$?
exit $status`

	// The agent would leave the user data to a cloud-init that the manifest lists.
	// With a list of files it would wait for the baseline's unit, and no systemd runs here.
	agent program = `
sed -i 's/"name": "cloud-init"/"name": "hidden"/; s/"fileList":/"hidden":/' /usr/share/nodebake/manifest.json
nodebake-agent run --platform local --metadata-url "$(cat /run/test/share/seed/url)" --retries 0`

	// As after a kill at the last moment, every step of provisioning runs again.
	agentTwice = agent + "\nrm " + paths.ProvisionComplete + agent
)

// noise is the lines of output that never explain a failure.
var noise = regexp.MustCompile(`(?m)^(ci-info:|[|+]|logger:|ssh-|ecdsa-|SHA256:|The key|Your |Generating |-----|.*msg="step done").*\n`)

// attachRoot returns a read-only loop device with the root partition of a disk.
func attachRoot(t *testing.T, raw string) string {
	var sectors [2]int64
	for i, field := range strings.Fields(testenv.Output(t, "partx", "--noheadings", "--output=START,SECTORS", "--nr=2", raw)) {
		var err error
		sectors[i], err = strconv.ParseInt(field, 10, 64)
		must(t, err)
	}
	return attach(t, raw, "--read-only", "--offset="+strconv.FormatInt(sectors[0]*512, 10), "--sizelimit="+strconv.FormatInt(sectors[1]*512, 10))
}

func attach(t *testing.T, file string, options ...string) string {
	device := strings.TrimSpace(testenv.Output(t, "losetup", append(options, "--find", "--show", file)...))
	t.Cleanup(func() {
		if r, err := testenv.Run(testenv.Command(context.WithoutCancel(t.Context()), "losetup", "--detach", device)); err != nil || r.ExitCode != 0 {
			t.Errorf("detach %s: %v %v", device, err, r)
		}
	})
	return device
}

// provision runs a program on a fresh machine that has the files in /run/test/share, and blank disks of 512 MiB.
func provision(t *testing.T, root string, p program, files map[string]string, disks int) (found facts, log string) {
	testenv.RequireIsolation(t)
	work := t.TempDir()
	share := filepath.Join(work, "share")
	must(t, os.CopyFS(share, scripts))
	must(t, os.Mkdir(share+"/seed", 0o755))
	write := func(name, content string) { must(t, os.WriteFile(filepath.Join(share, name), []byte(content), 0o755)) }
	for name, content := range files {
		write(name, content)
	}
	write("run", string(p))
	testenv.Output(t, "chmod", "-R", "a+rx", share)

	argv := []string{"bash", "-euo", "pipefail", share + "/machine.bash", root, work}
	for i := range disks {
		file := filepath.Join(work, "disk"+strconv.Itoa(i))
		must(t, os.WriteFile(file, nil, 0o600))
		must(t, os.Truncate(file, 512<<20))
		argv = append(argv, attach(t, file, "--partscan"))
	}
	r, err := testenv.Run(testenv.Command(t.Context(), "unshare", append([]string{"--uts", "--ipc"}, harness.AsRoot(argv...)...)...))
	must(t, err)
	if r.ExitCode != 0 {
		t.Fatalf("the machine or its probe failed: %v", r)
	}
	data, err := os.ReadFile(share + "/facts.json")
	must(t, err)
	must(t, json.Unmarshal(data, &found))
	return found, noise.ReplaceAllString(r.Stdout+r.Stderr, "")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
