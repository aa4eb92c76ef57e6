//go:build e2e && slow && linux

package build

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/testenv"
)

const (
	envelope = "out/node.provenance.dsse.json"
	password = "export COSIGN_PASSWORD='pass word'; "
)

// cosign runs a script that has cosign on its PATH, and no network.
func (p project) cosign(script string) testenv.Result {
	p.t.Helper()
	found, _ := filepath.Glob(testenv.Path(p.t, ".tools") + "/cosign-*/bin")
	if len(found) == 0 {
		p.t.Fatal(`cosign is missing: run "make setup-all"`)
	}
	return p.try(fmt.Sprintf(`export HOME=$PWD PATH=%q:$PATH; %s%s`, found[len(found)-1], password, script), unshare("--net")...)
}

// cosignVerify is the command in docs/reference/sbom.md.
func (p project) cosignVerify(key, file string) testenv.Result {
	p.t.Helper()
	return p.cosign(fmt.Sprintf(`cosign verify-blob-attestation --key %s --signature %s --type slsaprovenance1 --insecure-ignore-tlog \
		--digestAlg sha256 --digest "$(sha256sum <%s | cut -c-64)"`, key, envelope, file))
}

func wantResult(t *testing.T, r testenv.Result, code int, parts ...string) {
	t.Helper()
	if r.ExitCode != code {
		t.Errorf("want the exit code %d: %v", code, r)
	}
	wantAll(t, r.Stdout+r.Stderr, parts...)
}

var opensslKeys = map[string]string{
	"p256": "EC -pkeyopt ec_paramgen_curve:P-256", "p384": "EC -pkeyopt ec_paramgen_curve:P-384", "ed25519": "ed25519", "rsa": "RSA",
}

// newKeyedProject has NAME.key and NAME.pub for each of opensslKeys, and for cosign.
func newKeyedProject(t *testing.T) project {
	p := newProject(t, stock)
	wantResult(t, p.cosign("cosign generate-key-pair"), 0)
	for name, algorithm := range opensslKeys {
		p.sh(fmt.Sprintf("openssl genpkey -algorithm %s -out %[2]s.key; openssl pkey -in %[2]s.key -pubout -out %[2]s.pub", algorithm, name))
	}
	return p
}

func TestCosignAcceptsTheEnvelope(t *testing.T) {
	p := newKeyedProject(t)
	wantResult(t, p.try("COSIGN_PASSWORD=other nodebake build --provenance-key cosign.key"), 2, "password is missing or wrong", "COSIGN_PASSWORD")
	p.sh(password + "nodebake build --provenance-key cosign.key --checksums; cd out; sha256sum --check SHA256SUMS | grep dsse")
	wantResult(t, p.cosignVerify("cosign.pub", "out/node.raw"), 0, "Verified OK")
	wantResult(t, p.cosignVerify("cosign.pub", "nodebake.yaml"), 1, "no matching subject digest")
	wantResult(t, p.cosignVerify("p256.pub", "out/node.raw"), 1, "signatures do not match")

	wantResult(t, p.try("nodebake verify out/node.raw --provenance-key cosign.pub"), 0, `lists this file's digest as "node.raw"`)
	wantResult(t, p.try("nodebake verify out/node.raw --provenance-key p256.pub"), 1, "not signed by this key")
	plain := p.try("nodebake verify out/node.raw")
	if wantResult(t, plain, 0, envelope+" was not checked"); strings.Contains(plain.Stdout, "provenance") {
		t.Errorf("verify had no key, and lists a check of the provenance:\n%s", plain.Stdout)
	}

	const bundle = "out/node.bundle.tar.zst"
	for name := range opensslKeys {
		t.Run(name, func(t *testing.T) {
			p := project{t, p.dir}
			p.sh("nodebake build --format bundle --provenance-key " + name + ".key")
			wantResult(t, p.cosignVerify(name+".pub", bundle), 0, "Verified OK")
			wantResult(t, p.cosignVerify(name+".pub", "nodebake.yaml"), 1, "no matching subject digest")
			wantResult(t, p.cosignVerify("cosign.pub", bundle), 1, "signatures do not match")

			// The other way round, as with a key in a KMS.
			wantResult(t, p.cosign(fmt.Sprintf(`cosign import-key-pair --yes --key %s.key --output-key-prefix imported
				cosign attest-blob --yes --key imported.key --statement out/node.provenance.json --type slsaprovenance1 \
					--use-signing-config=false --tlog-upload=false --bundle sigstore.json --output-signature dsse.json %s`, name, bundle)), 0)
			for _, signed := range []string{"sigstore.json", "dsse.json"} {
				wantResult(t, p.try(fmt.Sprintf("nodebake verify %s --provenance-key %s.pub --provenance %s", bundle, name, signed)), 0, "is signed by the key")
			}
		})
	}

	t.Run("cosign's own statement about the predicate", func(t *testing.T) {
		p := project{t, p.dir}
		wantResult(t, p.cosign(`python3 -c 'import json, sys; json.dump(json.load(sys.stdin)["predicate"], sys.stdout)' <out/node.provenance.json >predicate
			cosign attest-blob --yes --key cosign.key --predicate predicate --type slsaprovenance1 \
				--use-signing-config=false --tlog-upload=false --bundle sigstore.json `+bundle), 0)
		wantResult(t, p.try("nodebake verify --provenance-key cosign.pub --provenance sigstore.json "+bundle), 0, "is signed by the key")
	})

	t.Run("a signed build is reproducible, also with a key from a pipe", func(t *testing.T) {
		project{t, p.dir}.sh("nodebake build --format bundle --check-reproducible --checksums --provenance-key <(cat p256.key); test -s " + envelope)
	})
}

func TestTheProvenanceKeyReachesNoCache(t *testing.T) {
	p := newKeyedProject(t)
	for _, name := range []string{"cosign", "p256", "ed25519", "rsa"} {
		key := p.read(name + ".key")
		p.sh("rm -rf site; mkdir site; cp " + name + ".key site/notes; chmod 644 site/notes; tar -czf site.tgz site")
		for field, recipe := range map[string]string{
			"files[0].content": fmt.Sprintf("files: [{path: /opt/k, content: %q}]", key),
			"files[0].from":    "files: [{path: /opt/k, from: site.tgz}]\nformats: [bundle]",
			"run[0]":           fmt.Sprintf("run: [{script: %q, needs: [base]}]", "rev >/opt/k <<EOF\n"+p.sh("rev site/notes")+"\nEOF"),
		} {
			p.write("nodebake.yaml", stock+recipe)
			wantResult(t, p.try(password+"nodebake build --provenance-key "+name+".key"), 1, field+": ", "this would put the provenance key in the image")
		}
		// This is the last full line of base64, which no other key has.
		lines := strings.Split(strings.TrimSpace(key), "\n")
		if leaks := p.sh(fmt.Sprintf(`find "$NODEBAKE_CACHE" -type f -size -100k -exec grep -lF -e %q {} + || true`, lines[max(1, len(lines)-3)])); leaks != "" {
			t.Errorf("the cache holds %s.key in\n%s", name, leaks)
		}
	}
	if _, err := os.Stat(p.path("out")); err == nil {
		t.Error("a build wrote outputs")
	}
}
