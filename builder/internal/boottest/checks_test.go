package boottest

import (
	"errors"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/manifests"
)

// The end-to-end tests run every check on real images. These cover the verdicts that a good image never gets.

type verdict int

const (
	passes verdict = iota
	waits
	fails
)

func expect(t *testing.T, want verdict, mention, detail string, err error) {
	t.Helper()
	got := passes
	if err != nil {
		got, detail = fails, err.Error()
	}
	if errors.As(err, new(pending)) {
		got = waits
	}
	if got != want || !strings.Contains(detail, mention) {
		t.Errorf("got verdict %d and %q, want %d and a mention of %q", got, detail, want, mention)
	}
}

func TestNodeConfigIsValid(t *testing.T) {
	data, err := nodeConfig(&manifests.Manifest{SandboxImage: "registry.test/pause:3", Kubernetes: []string{"1.34.3"}})
	if err != nil {
		t.Fatal(err)
	}
	config, err := manifests.ParseNodeConfig("config", data)
	if err != nil {
		t.Fatal(err)
	}
	if pod := config.Files[0].Content; !strings.Contains(pod, `"registry.test/pause:3", imagePullPolicy: Never`) {
		t.Errorf("the pod is:\n%s", pod)
	}
	if _, err := nodeConfig(&manifests.Manifest{}); err == nil {
		t.Error("an empty manifest was accepted")
	}
}

func TestEvaluateRoot(t *testing.T) {
	for _, c := range []struct {
		out     string
		want    verdict
		mention string
	}{
		{"133120 20838367 2560000 4096", passes, "9.8 GiB"},
		{"133120 4059136 500000 4096", fails, "leaves 8.0 GiB"},
		{"133120 20838367 500000 4096", fails, "has 1.9 GiB"},
		{"cd: no such file", fails, "no such file"},
	} {
		detail, err := evaluateRoot(c.out, 10<<30)
		expect(t, c.want, c.mention, detail, err)
	}
}

func TestEvaluateAgent(t *testing.T) {
	const failure = `"failure": {"step": "join", "cause": "kubelet keeps exiting"}`
	for _, c := range []struct {
		unit, status string
		want         verdict
		mention      string
	}{
		{"inactive", `{"state": "succeeded", "seconds": 2, "steps": [{}]}`, passes, "2.0s"},
		{"active", ``, waits, "no status"},
		{"inactive", ``, fails, "no status"},
		{"active", `{"state": "running", "steps": [{"name": "network"}]}`, waits, "network"},
		{"failed", `{"state": "running"}`, fails, "is failed"},
		{"inactive", `{"state": "unconfigured", "message": "No node config"}`, fails, "No node config"},
		{"active", `{"state": "failed", ` + failure + `}`, fails, "keeps exiting"},
		{"active", `{"state": "running", "steps": [{"state": "running", "retries": 1}], ` + failure + `}`, waits, "keeps exiting"},
		{"active", `{"state": "running", "steps": [{"state": "running", "retries": 30}], ` + failure + `}`, waits, "keeps trying"},
		{"Failed to retrieve unit state: Connection timed out", `{"state": "running"}`, waits, "no step"},
	} {
		detail, err := evaluateAgent(c.unit + "\n" + c.status)
		expect(t, c.want, c.mention, detail, err)
	}
}

func TestEvaluateImages(t *testing.T) {
	const listing = "REF TYPE DIGEST SIZE\nr.test:5000/a:1 index sha256:aa 1 MiB\nr.test:5000/b@sha256:bb index sha256:bb 1 MiB"
	for _, c := range []struct {
		ref, digest string
		want        verdict
		mention     string
	}{
		{"r.test:5000/a:1", "sha256:aa", passes, "all 1"},
		{"r.test:5000/b:2@sha256:bb", "sha256:bb", passes, "all 1"},
		{"r.test:5000/a:1", "sha256:cc", fails, "says sha256:cc"},
		{"r.test:5000/a:2", "sha256:aa", fails, "does not have r.test:5000/a:2"},
	} {
		detail, err := evaluateImages(listing, []manifests.CachedImage{{Ref: c.ref, Digest: c.digest}})
		expect(t, c.want, c.mention, detail, err)
	}
}

func TestEvaluatePod(t *testing.T) {
	answer := func(state string) string { return podAnswer(state).Output }
	for _, c := range []struct {
		response string
		want     verdict
		mention  string
	}{
		{answer(`{"running": {}}`), passes, "10.244.0.2"},
		{strings.Replace(answer(`{"running": {}}`), staticPodName, "another", 1), waits, "does not list"},
		{answer(`{"waiting": {"reason": "ContainerCreating"}}`), waits, "Pending"},
		{answer(`{"waiting": {"reason": "ErrImageNeverPull"}}`), fails, "ErrImageNeverPull"},
		{answer(`{"terminated": {"exitCode": 127}}`), waits, "127"},
		{answer(`{"waiting": {"reason": "CreateContainerError", "message": "context deadline exceeded"}}`), waits, "deadline"},
		{"bash: connect: Connection refused", waits, "refused"},
	} {
		detail, err := evaluatePod(c.response)
		expect(t, c.want, c.mention, detail, err)
	}
}
