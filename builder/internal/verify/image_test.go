package verify_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/readlist"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

func TestEditsWithRightChecksumsAreFound(t *testing.T) {
	d := newSmallDisk(t)
	d.debugfs("sif /data mode 0104755", "sif /etc/machine-id uid 7", "ea_set /etc user.new 1", "ea_rm /holey user.block",
		"rm /short", "symlink /short elsewhere", "rm "+snapshotFile, "mkdir /long.d", "rm /long", "mkdir /long",
		"sif /usr/lib/os-release links_count 2")
	err := d.verify()
	wantFailure(t, err, verify.CheckRootFileSystem, "wrong count of links")
	wantFailure(t, err, verify.CheckFiles, "/data is changed: mode 4755, not 0644", "/second name is changed",
		"/etc/machine-id is changed: owner 7:0, not 0:0", "/etc is changed: xattrs", "/holey is changed: xattrs",
		`/short is changed: target "elsewhere", not "data"`, snapshotFile+" is missing", "/long.d is added",
		"/long is changed: type dir, not link")
}

func TestReadListMustFitTheDisk(t *testing.T) {
	d := newSmallDisk(t)
	esp := make([]byte, 4<<20)
	_, err := d.file.ReadAt(esp, 0)
	check(t, err)
	at := bytes.Index(esp, d.uki)
	check(t, uki.SetReadList(d.uki, readlist.List{Images: []readlist.Extent{{Start: d.Layout.Size / readlist.BlockSize, Length: 1}}}))
	_, err = d.file.WriteAt(d.uki, int64(at))
	check(t, err)
	wantFailure(t, d.verify(), verify.CheckUKI, "read-ahead list")
}

func TestListsOfFindingsAreCapped(t *testing.T) {
	d := newSmallDisk(t)
	var requests []string
	for i := range 25 {
		requests = append(requests, fmt.Sprintf("sif /indexed/%0200d uid 1", i))
	}
	d.debugfs(requests...)
	err := d.verify()
	wantFailure(t, err, verify.CheckFiles, "(and 24 more)\n", "and 5 that are not listed")
	if strings.Count(fmt.Sprint(err), "is changed") != 20 {
		t.Error(err)
	}
}

func TestBootedDiskIsTheOnlyFailure(t *testing.T) {
	for _, request := range []string{"ssv mnt_count 1", "feature needs_recovery"} {
		d := newSmallDisk(t)
		d.debugfs("rm /data", request)
		if err := d.verify(); !errors.Is(err, verify.ErrBooted) || len(failures(err)) != 1 {
			t.Errorf("after %s: %v", request, err)
		}
	}
}

func TestNoCheckPassesWithNothingToCompare(t *testing.T) {
	for _, c := range []struct {
		check, missing string
		edit           func(*manifests.Manifest)
	}{
		{verify.CheckFiles, "list of files", func(m *manifests.Manifest) { m.FileList = nil }},
		{verify.CheckComponents, "nodebake-agent", func(m *manifests.Manifest) { m.Components = nil }},
		{verify.CheckComponents, "containerd", func(m *manifests.Manifest) {
			m.Components = slices.DeleteFunc(m.Components, func(c manifests.Component) bool { return c.Name == "containerd" })
		}},
		{verify.CheckComponents, "kubelet 1.33.0", func(m *manifests.Manifest) { m.Kubernetes = append(m.Kubernetes, "1.33.0") }},
		{verify.CheckComponents, "Kubernetes", func(m *manifests.Manifest) { m.Kubernetes = nil }},
		{verify.CheckCachedImages, "sandbox image", func(m *manifests.Manifest) { m.Images = nil }},
	} {
		wantFailure(t, newEditedDisk(t, c.edit).verify(), c.check, c.missing)
	}
}

func TestUnreadableManifestBesideTheImageFails(t *testing.T) {
	d := newSmallDisk(t)
	check(t, os.Mkdir(strings.TrimSuffix(d.file.Name(), ".raw")+".manifest.json", 0o755))
	if err := d.verify(); !errors.Is(failures(err)[verify.CheckManifest], syscall.EISDIR) {
		t.Errorf("got %v", err)
	}
	if !verify.IsIntact(t.Context(), d.file.Name()) {
		t.Error("IsIntact looks at the manifest beside the image")
	}
}

func TestSecretsFailUnlessAllowed(t *testing.T) {
	secrets := []tree.Entry{
		textFile("/etc/app/a.env", "TOKEN=k3x9qa.7hd02mzp4w8c1nvb\n"),
		textFile("/root/.netrc", "machine m login l password hunter2\n"),
	}
	d := newSmallDisk(t, secrets...)
	err := d.verify()
	wantFailure(t, err, verify.CheckSecrets, "/etc/app/a.env holds a join token", "/root/.netrc holds a password")
	if strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Error("the secret is in the report")
	}
	if option, _ := usage.OptionOf(err); option != usage.AllowSecrets {
		t.Errorf("the error hints at the option %q", option)
	}
	if !verify.IsIntact(t.Context(), d.file.Name()) {
		t.Error("IsIntact counts secrets")
	}
	if got := fmt.Sprint(d.verify("/etc/app/*.env")); strings.Contains(got, "a.env") || !strings.Contains(got, ".netrc") {
		t.Errorf("with one allowed: %s", got)
	}
	if invalid, ok := errors.AsType[*usage.Error](d.verify("etc")); !ok || invalid.Option != usage.AllowSecrets {
		t.Errorf("with a relative pattern: %v", invalid)
	}
	d = newSmallDisk(t, append(secrets, textFile("/usr/share/nodebake/allowed-secrets", "# On purpose.\r\n/etc/app\r\n"))...)
	check(t, d.verify("/root"))
}

func TestIdentityFails(t *testing.T) {
	d := newSmallDisk(t, textFile("/etc/machine-id", "0123\n"), textFile("/etc/ssh/ssh_host_rsa_key", ""))
	wantFailure(t, d.verify(), verify.CheckIdentity, "/etc/machine-id", "/etc/ssh/ssh_host_rsa_key")
}

func TestContainerImagesAreNotScanned(t *testing.T) {
	check(t, newSmallDisk(t, textFile(snapshotFile+".env", "TOKEN=k3x9qa.7hd02mzp4w8c1nvb\n")).verify())
}
