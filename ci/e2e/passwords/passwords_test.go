//go:build e2e && slow && linux

// Package passwords gives broken URLs with secrets in them to each place that takes a URL, and searches all
// that comes out. A broken URL may name any host, so the tests run in a network with no way out.
package passwords

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/builder/publish/aws"
	"github.com/nodebake/nodebake/builder/publish/azure"
	"github.com/nodebake/nodebake/builder/publish/gce"
	"github.com/nodebake/nodebake/ci/internal/harness"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	fakeazure "github.com/nodebake/nodebake/internal/fake/azure"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
	"github.com/nodebake/nodebake/internal/safeurl/urltest"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

// recipe has versions for which locking starts with the downloads, and not with apt.
const recipe = "name: node\nbase: {}\nkubernetes: {version: " + harness.Kubernetes + "}\ncontainerd: {version: distro}\nrunc: {version: distro}\ncni: {version: distro}\n"

// cases returns URLs of a server that refuses every request, and gives the SDKs the fakes' credentials.
func cases(t *testing.T) []urltest.Case {
	testenv.ForbidMetadata(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(server.Close)
	for _, pair := range fakeaws.Env() {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	fakeazure.New(t)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", fakegce.New(t).Credentials(server.URL))
	t.Setenv("SERVER", server.URL)
	return urltest.Cases(server.Listener.Addr().String() + "/a.deb")
}

// shell runs a line in a new directory, with $URL set. It returns the output, and all that the line wrote into the directory "stored".
func shell(t *testing.T, cache, line, url string) string {
	dir := t.TempDir()
	quoted, _ := json.Marshal(url)
	cmd := exec.CommandContext(t.Context(), "bash", "-uc", `mkdir stored; printf %s "$RECIPE" >nodebake.yaml; echo '#cloud-config' >user-data; `+line)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "PATH="+testenv.Path(t, "bin")+":"+os.Getenv("PATH"), "URL="+url, "QUOTED="+string(quoted), "RECIPE="+recipe,
		"NODEBAKE_CACHE="+cache, "NODEBAKE_MIRROR="+testenv.Path(t, ".tools/mirror"))
	out, err := cmd.CombinedOutput()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	err = filepath.WalkDir(filepath.Join(dir, "stored"), func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		out = fmt.Appendf(out, "\n%s:\n%s", path[len(dir):], content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

// place is a command line that takes a URL. Its output for a well-formed one has want, which shows that the URL was used.
type place struct{ name, line, want string }

func search(t *testing.T, places []place) {
	all, cache := cases(t), t.TempDir()
	for _, p := range places {
		t.Run(p.name, func(t *testing.T) {
			for i, c := range all {
				t.Run(c.Name, func(t *testing.T) {
					t.Parallel()
					out := shell(t, cache, p.line, c.URL)
					if urltest.Leaks(out) {
						t.Errorf("the secret shows:\n%s", out)
					} else if i == 0 && !strings.Contains(out, p.want) {
						t.Errorf("want %q in:\n%s", p.want, out)
					}
				})
			}
		})
	}
}

func TestCLI(t *testing.T) {
	const (
		launch = " --config user-data --name n1 --retry-for 1ms -v"
		lock   = `nodebake lock -v --lock stored/lock `
	)
	manifest := testenv.Path(t, "manifests/testdata/v1/manifest.json")
	search(t, []place{
		{"mirror", lock + `--mirror-only --mirror "$URL"`, "403"},
		{"mirror in the environment", `NODEBAKE_MIRROR=$URL ` + lock + `--mirror-only`, "403"},
		{"file", lock + `--set "files=[{path: /a, urls: [$QUOTED], sha256: '$(printf %064d 1)'}]"`, "403"},
		{"checksum file", lock + `--set "files=[{path: /a, urls: ['$SERVER/a'], checksumURL: $QUOTED}]"`, "403"},
		{"package", lock + `--set "base.packages+=$URL"`, "403"},
		{"image", lock + `--set "images+=$URL"`, "not an image reference"},
		{"proxy", `http_proxy=$URL ` + lock + `--set "base.packages+=http://files.test/a.deb"`, "403"},
		{"apt mirror", lock + `--set "base.mirror=$URL"`, "403"},
		{"apt mirror in the environment", `NODEBAKE_APT_MIRROR=$URL NODEBAKE_APT_SECURITY_MIRROR=$URL ` + lock, "403"},
		{"apt proxy", `http_proxy=$URL NODEBAKE_APT_MIRROR=http://debian.test/debian NODEBAKE_APT_SECURITY_MIRROR=http://debian.test/security ` + lock, "403"},
		{"doctor", `https_proxy=$URL NODEBAKE_APT_MIRROR=$URL nodebake doctor --json --mirror "$URL"`, "not contacted"},
		{"advisories", `nodebake scan --json --advisories "$URL" ` + manifest, "403"},
		{"cache from", `nodebake build --offline --cache-from "$URL"`, "not a registry"},
		{"cache to", `nodebake build --offline --cache-to="$URL"`, "not a registry"},
		{"advisories of a comparison", `nodebake diff --advisories "$URL" ` + manifest + " " + manifest + "; " + lock + `--update --advisories "$URL"`, "403"},
		{"as a recipe", `nodebake validate "$URL"`, "no such file"},
		{"as an image", `nodebake verify --json "$URL"; nodebake inspect "$URL"; nodebake scan "$URL" --offline; nodebake diff "$URL" "$URL"`, "no such file"},
		{"as a command or a flag's value", `nodebake "$URL"; nodebake build --offline="$URL"`, "invalid argument"},
		{"bundle", `nodebake node-config --kubeconfig "$URL" --bundle "$URL" --agent "$URL"`, "no such file"},
		{"aws", `nodebake launch aws ami-0123456789abcdef0 --region eu-west-1 --ec2-endpoint "$URL"` + launch, "endpoint"},
		{"aws in the environment", `AWS_ENDPOINT_URL=$URL nodebake launch aws ami-0123456789abcdef0 --region eu-west-1` + launch, "403"},
		{"azure", `nodebake launch azure g/d/1.0.0 --resource-group g --location westeurope --subnet v/s --resource-manager-endpoint "$URL" --authority-endpoint "$URL"` + launch, "endpoint"},
		{"gce", `nodebake launch gce image --project project --zone europe-west4-a --compute-endpoint "$URL"` + launch, "endpoint"},
	})
}

func TestAgent(t *testing.T) {
	const (
		run = `mkdir -p root/usr/share/nodebake; echo '{"apiVersion": "nodebake/v1", "kind": "Manifest", "kubernetes": ["1.34.3"]}' >root` + manifests.ManifestPath +
			`; nodebake-agent run --root root --retries 0 --platform local `
		// The status, and the archive of the logs.
		after = `; nodebake-agent status --root root --json; nodebake-agent logs --root root --output - | tar -xz -C stored`
	)
	search(t, []place{
		{"config", run + `--metadata-url "$SERVER" --config "$URL"` + after, "403"},
		{"metadata", run + `--metadata-url "$URL"` + after, "403"},
		{"proxy", `http_proxy=$URL; export http_proxy; ` + run + `--metadata-url "$SERVER" --config http://files.test/config` + after, "403"},
		{"include", `printf '#include\n%s\n' "$URL" >user-data; ` + run + `--metadata-url "$SERVER" --config user-data` + after, "403"},
		{"as an argument", run + `--metadata-url "$SERVER" "$URL"`, "unexpected argument"},
	})
}

// The CLI redacts what it prints, which would hide a secret that the API gave it.
func TestAPI(t *testing.T) {
	cache := t.TempDir()
	for _, c := range cases(t) {
		var log bytes.Buffer
		options := builder.Options{Cache: cache, Mirror: c.URL, MirrorOnly: true, Log: slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
		parsed, err := manifests.ParseRecipe("nodebake.yaml", []byte(recipe))
		if err != nil {
			t.Fatal(err)
		}
		errs := map[string]error{}
		_, _, errs["Lock"] = builder.Lock(t.Context(), parsed, builder.LockOptions{Options: options})
		scan := builder.ScanOptions{Options: builder.Options{Cache: cache, Log: options.Log}, Advisories: []string{c.URL}}
		_, errs["Scan"] = builder.Scan(t.Context(), testenv.Path(t, "manifests/testdata/v1/manifest.json"), scan)
		_, errs["Mirror"] = builder.Mirror(t.Context(), t.TempDir(), parsed, builder.MirrorOptions{Options: options, Advisories: scan.Advisories})
		_, errs["LoadRecipe"] = manifests.LoadRecipe(c.URL)
		errs["SharedCache"] = builder.BuildOptions{Shared: builder.SharedCache{To: c.URL}}.Validate()
		_, errs["aws"] = aws.Publish(t.Context(), "none.raw", aws.Options{Account: aws.Account{Region: "eu-west-1", EC2Endpoint: c.URL, EBSEndpoint: c.URL}})
		_, errs["gce"] = gce.Publish(t.Context(), "none.raw", gce.Options{Bucket: "staging", Account: gce.Account{Project: "project", ComputeEndpoint: c.URL, StorageEndpoint: c.URL}})
		_, errs["azure"] = azure.Publish(t.Context(), "none.raw", azure.Options{Gallery: "g", Account: azure.Account{
			ResourceGroup: "g", Location: "westeurope", ResourceManagerEndpoint: c.URL, AuthorityEndpoint: c.URL,
		}})
		for name, err := range errs {
			if err == nil || urltest.Leaks(err.Error()+log.String()) {
				t.Errorf("%s, in %s: %v\n%s", c.Name, name, err, &log)
			}
		}
	}
}
