package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantAll(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in:\n%s", part, got)
		}
	}
}

func TestChooseNumber(t *testing.T) {
	for _, c := range []struct{ asked, tags, want, wantErr string }{
		{"", "", "1.2.3", ""},
		{"", "v1.2.2 v1.2.3", "1.2.3", ""},
		{"", "v1.3.0", "", "tagged v1.3.0, and internal/version says 1.2.3"},
		{"v2.0.10", "v1.3.0", "2.0.10", ""},
		{"2.0.0-dev", "", "2.0.0-dev", ""},
		{"2.0.0-rc1", "", "", "Packer"},
		{"2.01.0", "", "", "Packer"},
		{"2.0", "", "", "Packer"},
	} {
		got, err := chooseNumber(c.asked, strings.Fields(c.tags), "1.2.3")
		if got != c.want || (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestParsePlatforms(t *testing.T) {
	got, err := parsePlatforms("linux/arm64, darwin/amd64,linux/arm64")
	if want := []platform{{"linux", "arm64"}, {"darwin", "amd64"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "linux", "windows/amd64", "linux/386", "linux/amd64 linux/arm64"} {
		if _, err := parsePlatforms(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}

func TestDpkgReadsTheDeb(t *testing.T) {
	long := "usr/share/" + strings.Repeat("long", 30)
	files := []file{{"usr/bin/b", 0o755, []byte("odd")}, {long, 0o644, nil}, {"usr/bin-a", 0o644, []byte("even")}}
	var deb, reversed bytes.Buffer
	must(t, writeDeb(&deb, "1.2.3-dev", "arm64", files))
	slices.Reverse(files)
	// The bubble's clock is in the year 2000.
	synctest.Test(t, func(t *testing.T) { must(t, writeDeb(&reversed, "1.2.3-dev", "arm64", files)) })
	if !bytes.Equal(deb.Bytes(), reversed.Bytes()) {
		t.Error("the bytes depend on the order of the files or on the clock")
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "a.deb"), deb.Bytes(), 0o644))
	t.Chdir(dir)
	out, err := capture(t.Context(), nil, "sh", "-ec", `dpkg-deb --field a.deb; dpkg-deb --contents a.deb | tr -s ' ' | cut -d' ' -f1,2,6
		dpkg-deb --raw-extract a.deb root; cd root; LC_ALL=C md5sum --check DEBIAN/md5sums`)
	must(t, err)
	wantAll(t, string(out), "Version: 1.2.3~dev\n", "Architecture: arm64\n", "Depends: apt, ca-certificates, uidmap\n", long+": OK",
		"drwxr-xr-x root/root ./usr/bin/\n-rwxr-xr-x root/root ./usr/bin/b\n")
}
