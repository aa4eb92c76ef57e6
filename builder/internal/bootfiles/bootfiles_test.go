package bootfiles_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/bootfiles"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/testenv"
)

const units = "/usr/lib/systemd/system/"

func file(p, content string) tree.Entry { return tree.NewFile(p, 0o755, []byte(content)) }

func find(t *testing.T, entries ...tree.Entry) bootfiles.Files {
	t.Helper()
	b := tree.NewBuilder()
	if err := b.AddAll(entries...); err != nil {
		t.Fatal(err)
	}
	view, err := tree.Merge(tree.Layer{Name: "all", Tree: b.Tree()})
	if err != nil {
		t.Fatal(err)
	}
	files, err := bootfiles.Find(view)
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// The host's loader says what a real program needs.
func TestLibrariesAreThoseOfLdd(t *testing.T) {
	const systemd = "/usr/lib/systemd/systemd"
	read := func(p string) string {
		data, err := os.ReadFile(p)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	entries := []tree.Entry{file(systemd, read("/usr/bin/ls")), tree.NewSymlink("/lib", "usr/lib"), tree.NewSymlink("/lib64", "usr/lib64")}
	want := []string{systemd}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(testenv.Output(t, "ldd", "/usr/bin/ls"), -1) {
		link, target := "/usr"+strings.TrimPrefix(library, "/usr"), "/opt/"+filepath.Base(library)
		entries, want = append(entries, file(target, read(library)), tree.NewSymlink(link, target)), append(want, target)
	}
	got := find(t, append(entries, file("/usr/lib/libunused.so.1", ""))...).Init
	if len(want) < 4 || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEnabledUnitsLeadToPrograms(t *testing.T) {
	entries := []tree.Entry{
		tree.NewSymlink(units+"default.target", "multi-user.target"),
		file(units+"multi-user.target", "[Unit]\nWants=missing.service \\\n  a.socket masked.service t@1.service multi-user.target\n"),
		tree.NewSymlink("/etc/systemd/system/multi-user.target.wants/vendor.service", units+"vendor.service"),
		tree.NewSymlink("/etc/systemd/system/masked.service", "/dev/null"),
		file(units+"sysinit.target", "Requires=early.service"), file(units+"early.service", "ExecStart=/opt/early"),
		file(units+"a.socket", "[Socket]"), file(units+"a.service", "ExecStartPre = -/opt/large\nExecStart=\nExecStart=bare x\nExecStop=/opt/off"),
		file(units+"masked.service", "ExecStart=/opt/off"), file(units+"disabled.service", "ExecStart=/opt/off"),
		file(units+"t@.service", "#ExecStart=/opt/off\nExecStart=/opt/template %i"),
		file(units+"vendor.service", "[Service]"), file(units+"vendor.service.d/1.conf", `ExecStart=+"/opt/script"`),
		file("/opt/script", "#!/opt/interpreter -e\n"), file("/opt/large", strings.Repeat("x", 8<<20)), tree.NewSymlink("/usr/bin/bare", "/opt/bare"),
	}
	for _, name := range []string{"early", "bare", "template", "interpreter", "off"} {
		entries = append(entries, file("/opt/"+name, "\x7fELF and no more"))
	}
	got := slices.DeleteFunc(find(t, entries...).System, func(p string) bool { return !strings.HasPrefix(p, "/opt/") })
	want := []string{"/opt/early", "/opt/bare", "/opt/template", "/opt/script", "/opt/interpreter", "/opt/large"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOddRootsGiveWhatTheyHave(t *testing.T) {
	got := find(t, tree.NewSymlink("/etc", "etc"), tree.NewDir(units+"default.target", 0o755), tree.NewDir("/usr/bin/kubelet", 0o755),
		file("/usr/lib/systemd/systemd", "#!/usr/lib/systemd/systemd"), file("/usr/lib/udev", ""))
	if len(got.Init) != 1 || len(got.System) != 1 || got.Images != nil {
		t.Errorf("got %+v", got)
	}
}
