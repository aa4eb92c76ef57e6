package verify_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// bundleFixture passes every check as newBundleFixture returns it.
type bundleFixture struct {
	t       *testing.T
	index   bundle.Index
	members []bundleMember
}

type bundleMember struct {
	name    string
	content []byte
}

func newBundleFixture(t *testing.T) *bundleFixture {
	m, _ := imagetest.Node(t)
	b := &bundleFixture{t: t, index: bundle.Index{Manifest: m}}
	for _, c := range m.Components {
		name := bundle.RootMembers + c.Path[1:]
		if c.Path == paths.Agent {
			name = bundle.AgentMember
		}
		b.add(name, string(imagetest.NoiseFile(c.Path, 3000).Data.Bytes))
	}
	archives, _, err := imagestore.Archives([]imagestore.Image{imagetest.SandboxImage(t)})
	check(t, err)
	var layout strings.Builder
	check(t, archives[0].Write(t.Context(), &layout))
	b.add(bundle.ImagesMember, layout.String())
	return b
}

func (b *bundleFixture) add(name, content string) {
	b.members = append(b.members, bundleMember{name, []byte(content)})
}

func (b *bundleFixture) write() string {
	var packed bytes.Buffer
	w, err := bundle.NewWriter(&packed, b.index, time.Unix(0, 0))
	check(b.t, err)
	for _, m := range b.members {
		check(b.t, w.Start(m.name, 0o644, int64(len(m.content))))
		fakeregistry.Must(w.Write(m.content))
	}
	check(b.t, w.Close())
	file := filepath.Join(b.t.TempDir(), "small"+bundle.Suffix)
	check(b.t, os.WriteFile(file, packed.Bytes(), 0o644))
	return file
}

func (b *bundleFixture) verify(allowed ...string) error {
	patterns, err := verify.ParseAllowed(allowed)
	check(b.t, err)
	_, err = verify.Bundle(b.t.Context(), b.write(), verify.Options{AllowSecrets: patterns})
	return err
}

// runShell runs a script in a new directory, and returns that.
func runShell(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-euc", script, "sh"}, args...)...)
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return cmd.Dir
}

func TestBundleIsScannedForSecrets(t *testing.T) {
	dir := runShell(t, `umask 022; mkdir -p p/DEBIAN p/etc/own p/usr/share/own p/lib/own
		openssl genpkey -algorithm ed25519 -outform der -out key.der
		for to in etc/own usr/share/own lib/own; do cp key.der p/$to; done
		printf 'Package: own\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n' >p/DEBIAN/control
		printf '#!/bin/sh\nTOKEN=k3x9qa.7hd02mzp4w8c1nvb\n' >p/DEBIAN/postinst; chmod 755 p/DEBIAN/postinst
		for z in none gzip xz zstd; do dpkg-deb -Z$z --build p $z.deb; done`)
	read := func(name string) string { return string(fakeregistry.Must(os.ReadFile(filepath.Join(dir, name)))) }
	for _, compression := range []string{"none", "gzip", "xz", "zstd"} {
		b := newBundleFixture(t)
		b.index.Run = []string{"true", "kubeadm join --token k3x9qa.7hd02mzp4w8c1nvb"}
		b.add("apt/etc/apt/sources.list.d/a.sources", "URIs: https://me:hunter2@example.test/\n")
		b.add("debs/own.deb", read(compression+".deb"))
		b.add("root/opt/app/key", read("key.der"))
		err := b.verify()
		wantFailure(t, err, verify.CheckSecrets, "/etc/apt/sources.list.d/a.sources holds a password in a URL (and 4 more)",
			"/etc/own/key.der holds a private key", "/index.json/run/1 holds a join token",
			"/opt/app/key holds a private key", "/var/lib/dpkg/info/own.postinst holds a join token")
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: the secret is in the report", compression)
		}
		b.add("root/usr/share/nodebake/allowed-secrets", "/etc\n/opt/*/key\n")
		if err := b.verify("/index.json", "/var"); err != nil {
			t.Errorf("%s, with all allowed: %v", compression, err)
		}
	}
}

// dropLayers removes the gzip blobs from a bundle's images.
func dropLayers(b *bundleFixture) {
	images := &b.members[len(b.members)-1]
	var out bytes.Buffer
	r, w := tar.NewReader(bytes.NewReader(images.content)), tar.NewWriter(&out)
	for h, err := r.Next(); err == nil; h, err = r.Next() {
		if content := fakeregistry.Must(io.ReadAll(r)); !bytes.HasPrefix(content, []byte("\x1f\x8b")) {
			fakeregistry.Check(w.WriteHeader(h))
			fakeregistry.Must(w.Write(content))
		}
	}
	fakeregistry.Check(w.Close())
	images.content = out.Bytes()
}

func TestPackagedComponentNeedsNoDigest(t *testing.T) {
	b := newBundleFixture(t)
	b.index.Manifest.Components[1].SHA256 = "" // containerd
	check(t, b.verify())
}

func TestNoBundleCheckPassesWithNothingToCompare(t *testing.T) {
	for _, c := range []struct {
		check, missing string
		edit           func(*bundleFixture)
	}{
		{verify.CheckComponents, "nodebake-agent", func(b *bundleFixture) { b.index.Manifest.Components = nil }},
		{verify.CheckComponents, "/usr/bin/kubelet", func(b *bundleFixture) {
			b.index.Manifest.Components[3].SHA256 = ""
			b.members = slices.Delete(b.members, 3, 4)
		}},
		{verify.CheckCachedImages, "sandbox image", func(b *bundleFixture) { b.index.Manifest.Images = nil }},
		{verify.CheckCachedImages, "layer", dropLayers},
	} {
		b := newBundleFixture(t)
		c.edit(b)
		wantFailure(t, b.verify(), c.check, c.missing)
	}
	dir := runShell(t, `zstd -dc "$1" | zstd --no-check -o bare.bundle.tar.zst`, newBundleFixture(t).write())
	_, err := verify.Bundle(t.Context(), filepath.Join(dir, "bare.bundle.tar.zst"), verify.Options{})
	wantFailure(t, err, verify.CheckFile, "checksum")
}
