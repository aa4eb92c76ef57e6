//go:build e2e

package sealed_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

// project is a directory in which a locked recipe builds with no network.
type project string

func newProject(t *testing.T, like harness.Image) project {
	dir := t.TempDir()
	testenv.Output(t, "cp", filepath.Join(like.Raw, "../../nodebake.lock"), dir)
	return project(dir)
}

func (p project) build(t *testing.T, recipe string, flags ...string) testenv.Result {
	t.Helper()
	must(0, os.WriteFile(string(p)+"/nodebake.yaml", []byte(recipe), 0o644))(t)
	return harness.Nodebake(t, string(p), append([]string{"build", "--offline", "--locked"}, flags...)...)
}

func TestImage(t *testing.T) {
	k := harness.Keygen(t)
	image := harness.Build(t, signedRecipe(t, k))
	parts := partitions(t, image.Raw)
	uki, rootHash := extractUKI(t, image.Raw)
	nodebake := func(args ...string) testenv.Result { return harness.Nodebake(t, t.TempDir(), args...) }

	t.Run("other programs accept it", func(t *testing.T) {
		root := parts["root"].extract(t, image.Raw)
		testenv.Output(t, "veritysetup", "verify", root, parts["root-verity"].extract(t, image.Raw), rootHash)
		testenv.Output(t, "sbverify", "--cert", k.Cert, uki)
		testenv.Output(t, "e2fsck", "-fn", root)
		testenv.Output(t, "e2fsck", "-fn", fmt.Sprint(image.Raw, "?offset=", parts["state"].start))
		if out := testenv.Output(t, "sgdisk", "-v", image.Raw); !strings.Contains(out, "No problems found") {
			t.Error(out)
		}
	})

	t.Run("inspect", func(t *testing.T) {
		var in builder.Inspection
		must(0, json.Unmarshal([]byte(nodebake("inspect", "--json", image.Raw).Stdout), &in))(t)
		fingerprint := fmt.Sprintf("%x", sha256.Sum256(k.Certificate(t).Raw))
		if d := in.Disk; d.RootHash != rootHash || d.Signer.SHA256 != fingerprint || d.Images[0].Size == 0 || d.Space.Size != parts["root"].size+parts["state"].size {
			t.Errorf("got %+v", d)
		}
		if r := nodebake("inspect", image.Raw); !strings.Contains(r.Stdout, rootHash) || !strings.Contains(r.Stdout, fingerprint) {
			t.Error(r)
		}
	})

	t.Run("verify", func(t *testing.T) {
		if r := nodebake("verify", image.Raw, "--cert", k.Cert); r.ExitCode != 0 || !strings.Contains(r.Stdout, rootHash) {
			t.Error(r)
		}
		// Nothing but the signer is wrong with the first, and nothing but the hash tree with the second.
		if r := nodebake("verify", changed(t, image.Raw, parts["root-verity"].start+9000), "--cert", harness.Keygen(t).Cert); r.ExitCode != 1 ||
			!strings.Contains(r.Stderr, "the hash partition is corrupt at byte 9000") || !strings.Contains(r.Stderr, "the UKI is signed by") {
			t.Error(r)
		}
	})

	t.Run("a rebuild over another disk gives the same bytes", func(t *testing.T) {
		p, said := newProject(t, image), ""
		// The third build patches the disk of the first.
		for _, recipe := range []string{signedRecipe(t, k) + "files: [{path: /opt/a, from: " + uki + "}]\n", unsignedRecipe(t), signedRecipe(t, k)} {
			r := p.build(t, recipe, "--verbose")
			said += r.Stdout + r.Stderr
			if r.ExitCode != 0 {
				t.Fatal(r)
			}
			if _, hash := extractUKI(t, string(p)+"/out/sealed.raw"); (hash == rootHash) == strings.Contains(recipe, "/opt/a") {
				t.Errorf("the root hash is %s, and that of the signed image %s, with:\n%s", hash, rootHash, recipe)
			}
		}
		testenv.Output(t, "cmp", image.Raw, string(p)+"/out/sealed.raw")
		if line := bytes.Fields(must(os.ReadFile(k.Key))(t))[10]; strings.Contains(said, string(line)) {
			t.Error("the build printed the key")
		}
	})

	t.Run("a recipe that would bake the key fails", func(t *testing.T) {
		copied := t.TempDir() + "/copy"
		testenv.Output(t, "cp", harness.Keygen(t).Key, copied)
		for _, c := range []struct{ recipe, want string }{
			{signedRecipe(t, k) + "files: [{path: /etc/app, from: " + filepath.Dir(k.Key) + "}]", "files[0].from: this would put secureBoot.key in the image"},
			{signedRecipe(t, harness.Keys{Key: copied, Cert: k.Cert}), "secureBoot.key: it is not the key of the certificate"},
			{signedRecipe(t, harness.Keys{Key: k.Cert, Cert: k.Cert}), "secureBoot.key: it holds 0 private keys"},
			{signedRecipe(t, harness.Keys{Key: k.Key, Cert: k.Key}), "secureBoot.cert: it holds 0 certificates"},
			{signedRecipe(t, k) + fmt.Sprintf("files: [{path: /etc/key, content: %q}]", must(os.ReadFile(k.Key))(t)), "has a copy of it, as /etc/key"},
		} {
			if r := newProject(t, image).build(t, c.recipe); r.ExitCode != 1 || !strings.Contains(r.Stderr, c.want) {
				t.Errorf("want %q, got %v", c.want, r)
			}
		}
	})
}
