package filesource

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// testReader reads the files of a recipe; see layertest.Plan.
func testReader(t *testing.T, recipe string, files map[string]string) *Reader {
	t.Helper()
	p, o := layertest.Plan(t, recipe, files), layertest.Offline(t)
	host := hostfiles.Build{
		Name: p.Recipe.Name, RecipeDir: p.Recipe.Dir, Log: o.Log,
		OutputSuffixes: []string{".raw", ".gce.tar.gz", ".bundle.tar.zst", ".manifest.json", ".spdx.json"},
	}
	return &Reader{Recipe: p.Recipe, Host: host, Cache: o.Cache, Downloads: download.New(p, o)}
}

// firstEntry reads the recipe's first files entry.
func firstEntry(t *testing.T, r *Reader) (*tree.Tree, error) {
	taken, _, err := r.Read(t.Context(), plan.Files(r.Recipe)[0])
	return taken, err
}

// wantTaken compares what the first entry puts below /x.
func wantTaken(t *testing.T, r *Reader, want string) {
	t.Helper()
	taken, err := firstEntry(t, r)
	layertest.Must(t, err)
	var got []string
	for _, e := range taken.Entries {
		if name, ok := strings.CutPrefix(e.Path, "/x/"); ok {
			got = append(got, name)
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("took  %s\nwant  %s", strings.Join(got, " "), want)
	}
}

// writeOutputs leaves in dir what a build of the named image does.
func writeOutputs(t *testing.T, dir, name string) {
	manifest, err := (&manifests.Manifest{APIVersion: manifests.APIVersion, Kind: manifests.KindManifest, Name: name}).Marshal()
	layertest.Must(t, err)
	layertest.WriteFile(t, filepath.Join(dir, name+".manifest.json"), string(manifest))
	for _, file := range []string{name + ".raw", name + ".gce.tar.gz", name + ".spdx.json", "SHA256SUMS", ".nodebake-" + strings.Repeat("A", 26)} {
		layertest.WriteFile(t, filepath.Join(dir, file), "output")
	}
}

func TestFromIsTheSameBeforeAndAfterABuild(t *testing.T) {
	lock, err := (&manifests.Lock{APIVersion: manifests.APIVersion, Kind: manifests.KindLock}).Marshal()
	layertest.Must(t, err)
	for _, output := range []string{"out", ".", "build/amd64/out", "site/out", "link/out", "site/../out"} {
		t.Run(output, func(t *testing.T) {
			r := testReader(t, "files: [{path: /x, from: .}]", map[string]string{"site/index.html": "", "site/Cargo.lock": ""})
			dir := r.Recipe.Dir
			layertest.Must(t, os.Symlink("site", dir+"/link"))
			layertest.Must(t, os.Mkdir(dir+"/empty", 0o755))
			r.Host.Output = dir + "/" + output
			const want = "empty link nodebake.yaml site site/Cargo.lock site/index.html"
			wantTaken(t, r, want)

			layertest.Must(t, os.MkdirAll(r.Host.Output, 0o755))
			wantTaken(t, r, want)

			writeOutputs(t, r.Host.Output, "t")
			layertest.WriteFile(t, dir+"/nodebake.lock", string(lock))
			layertest.WriteFile(t, dir+"/pins.json", string(lock))
			wantTaken(t, r, want)

			r.Host.Output = t.TempDir()
			wantTaken(t, r, want)
		})
	}
}

func TestFromLeavesOutTheOutputDirectoryWhole(t *testing.T) {
	r := testReader(t, "files: [{path: /x, from: .}]", map[string]string{"out/build.log": "", "out/t.raw.sig": ""})
	r.Host.Output = filepath.Join(t.TempDir(), "link")
	layertest.Must(t, os.Symlink(r.Recipe.Dir+"/out", r.Host.Output))
	wantTaken(t, r, "nodebake.yaml")
}

func TestFromKnowsARelativeOutputFromALinkedWorkingDirectory(t *testing.T) {
	r := testReader(t, "files: [{path: /x, from: .}]", map[string]string{"site/a": ""})
	link := filepath.Join(t.TempDir(), "link")
	layertest.Must(t, os.Symlink(r.Recipe.Dir+"/site", link))
	layertest.Must(t, os.MkdirAll(r.Recipe.Dir+"/build/out", 0o755))
	t.Chdir(link)
	r.Host.Output = "../build/out"
	wantTaken(t, r, "nodebake.yaml site site/a")
	layertest.Must(t, os.Remove(r.Host.Output))
	wantTaken(t, r, "nodebake.yaml site site/a")
}

func TestFromTellsOtherBuildsOutputsFromTheUsersFiles(t *testing.T) {
	r := testReader(t, "files: [{path: /x, from: .}]", map[string]string{
		"mixed/notes": "", "mixed/disk.raw": "",
		"own/t.raw": "", "own/t.manifest.json": `{"kind": "Manifest"}`, "own/t.spdx.json": "{}", "own/SHA256SUMS": "",
		"bundles/k.bundle.tar.zst": "", "bundles/k.spdx.json": `{"creationInfo": {"creators": ["Tool: nodebake-0.1.0"]}}`,
	})
	writeOutputs(t, r.Recipe.Dir+"/mixed", "other")
	wantTaken(t, r, "mixed mixed/disk.raw mixed/notes nodebake.yaml own own/SHA256SUMS own/t.manifest.json own/t.raw own/t.spdx.json")
}

func TestFromLeavesOutVersionControlAndCaches(t *testing.T) {
	r := testReader(t, "files: [{path: /x, from: .}]", map[string]string{
		".git/config": "token", "sub/.git": "gitdir: ../.git/modules/sub", "sub/.gitignore": "", ".hg/hgrc": "", "sub/.svn/wc.db": "", ".jj/repo": "",
		".bare/HEAD": "", ".bare/objects/x": "", ".bare/refs/x": "", "caf\xe9/\xff": "",
	})
	layertest.Cache(t, r.Recipe.Dir+"/.cache/earlier")
	const want = "caf\xe9 caf\xe9/\xff nodebake.yaml sub sub/.gitignore"
	wantTaken(t, r, want)
	if t.Failed() {
		return // a walk that enters the cache would fill the disk
	}
	r.Cache = layertest.Cache(t, r.Recipe.Dir+"/zz")
	wantTaken(t, r, want)
}

func TestFromCannotNameWhatItLeavesOut(t *testing.T) {
	for from, want := range map[string]string{
		".git":                          "version control",
		"site/../.git/config":           "version control",
		"to-git":                        "version control",
		"to-git/config":                 "version control",
		"cache":                         "nothing but",
		"cache/v1/blobs":                "cache",
		"out":                           "nothing but",
		"old":                           "nothing but",
		"out/t.raw":                     "an output",
		"old/t.raw":                     "an output",
		"out/SHA256SUMS":                "an output",
		"to-raw":                        "an output",
		"out/t.gce.tar.gz, extract: on": "an output",
	} {
		t.Run(from, func(t *testing.T) {
			r := testReader(t, "files: [{path: /x, from: site}]", map[string]string{".git/config": "", "site/a": ""})
			dir := r.Recipe.Dir
			r.Host.Output = dir + "/out"
			writeOutputs(t, dir+"/out", "t")
			writeOutputs(t, dir+"/old", "t")
			layertest.Cache(t, dir+"/cache")
			layertest.Must(t, os.Symlink(".git", dir+"/to-git"))
			layertest.Must(t, os.Symlink("out/t.raw", dir+"/to-raw"))
			r.Recipe.Files[0].From, r.Recipe.Files[0].Extract = strings.CutSuffix(from, ", extract: on")
			_, err := firstEntry(t, r)
			layertest.WantError(t, err, "files[0].from: ")
			layertest.WantError(t, err, want)
		})
	}
}

func TestFromMayNameOtherFilesInTheOutputDirectory(t *testing.T) {
	r := testReader(t, "files: [{path: /x, from: out}]", map[string]string{"out/bin/tool": ""})
	r.Host.Output = r.Recipe.Dir + "/out"
	writeOutputs(t, r.Host.Output, "t")
	wantTaken(t, r, "bin bin/tool")
}

func TestExclude(t *testing.T) {
	files := map[string]string{}
	var members []fakeregistry.Member
	for _, name := range []string{"a.log", "keep.log", "logs/b.log", "tmp/c", "sub/tmp/d"} {
		files["site/"+name] = ""
		members = append(members, fakeregistry.File(name, ""))
	}
	files["site.tar"] = string(fakeregistry.Tar(members...))
	for _, source := range []string{"from: site", "from: site.tar, extract: true"} {
		r := testReader(t, `files: [{path: /x, `+source+`, exclude: ["*.log", "!keep.log", /tmp/]}]`, files)
		wantTaken(t, r, "keep.log logs sub sub/tmp sub/tmp/d")
	}
}

func TestAPrivateSourceNeedsAMode(t *testing.T) {
	for name, c := range map[string]struct {
		entry, private string
		mode           os.FileMode
		refused        bool
	}{
		"a file":                       {"from: site/sub/token", "site/sub/token", 0o600, true},
		"a file for its group":         {"from: site/sub/token", "site/sub/token", 0o640, true},
		"a file in a directory":        {"from: site", "site/sub/token", 0o700, true},
		"a subdirectory":               {"from: site", "site/sub", 0o700, true},
		"the directory":                {"from: site", "site", 0o750, true},
		"an archive":                   {"from: open.tar, extract: true", "open.tar", 0o600, true},
		"a directory above the source": {"from: site/sub", "site", 0o700, true},
		"a directory above a file":     {"from: site/sub/token", "site/sub", 0o700, true},
		"a directory above an archive": {"from: packs/open.tar, extract: true", "packs", 0o700, true},
		"a directory behind a link":    {"from: link", "site", 0o700, true},

		"the recipe's directory":      {"from: site/sub/token", ".", 0o700, false},
		"an excluded file":            {"from: site, exclude: [token]", "site/sub/token", 0o600, false},
		"an archive of private files": {"from: closed.tar, extract: true", "closed.tar", 0o600, false},
	} {
		for list, recipe := range map[string]string{"files[0]": "files: [{path: /x, ENTRY}]", "features.f.files[0]": "features: {f: {files: [{path: /x, ENTRY}]}}"} {
			t.Run(name, func(t *testing.T) {
				closed := fakeregistry.File("token", "")
				closed.Mode = 0o600
				r := testReader(t, strings.Replace(recipe, "ENTRY", c.entry, 1), map[string]string{
					"site/sub/token": "", "open.tar": string(fakeregistry.Tar(fakeregistry.File("token", ""))), "closed.tar": string(fakeregistry.Tar(closed)),
					"packs/open.tar": string(fakeregistry.Tar(fakeregistry.File("token", ""))), "link": "",
				})
				layertest.Must(t, os.Remove(r.Recipe.Dir+"/link"))
				layertest.Must(t, os.Symlink("site/sub/token", r.Recipe.Dir+"/link"))
				private := filepath.Join(r.Recipe.Dir, c.private)
				layertest.Must(t, os.Chmod(private, c.mode))
				_, err := firstEntry(t, r)
				if !c.refused {
					layertest.Must(t, err)
					return
				}
				for _, part := range []string{list + ".from: " + private + " is private", `mode: "0600"`, "chmod"} {
					layertest.WantError(t, err, part)
				}
				f := plan.Files(r.Recipe)[0]
				f.Mode = "0640"
				taken, _, err := r.Read(t.Context(), f)
				layertest.Must(t, err)
				if entries := taken.Entries; entries[len(entries)-1].Mode != 0o640 {
					t.Errorf("got %+v", entries)
				}
			})
		}
	}
}

func TestDirectoriesOutsideTheRecipesMayBePrivate(t *testing.T) {
	home := t.TempDir()
	layertest.WriteFile(t, home+"/site/page", "")
	layertest.Must(t, os.Chmod(home, 0o700))
	wantTaken(t, testReader(t, "files: [{path: /x, from: "+home+"/site}]", nil), "page")
}

func TestEveryUmaskGivesOneLayerOrNone(t *testing.T) {
	digests := map[string]bool{}
	for _, umask := range []os.FileMode{0, 0o002, 0o022, 0o027, 0o077} {
		r := testReader(t, "files: [{path: /x, from: site}]", map[string]string{"site/sub/page": "", "site/script": "#!"})
		for name, mode := range map[string]os.FileMode{"": 0o777, "sub": 0o777, "sub/page": 0o666, "script": 0o777} {
			layertest.Must(t, os.Chmod(filepath.Join(r.Recipe.Dir, "site", name), mode&^umask))
		}
		taken, err := firstEntry(t, r)
		if umask&0o004 != 0 {
			layertest.WantError(t, err, "is private")
			continue
		}
		layertest.Must(t, err)
		digests[tree.Digest(taken)] = true
	}
	if len(digests) != 1 {
		t.Errorf("got %d layers", len(digests))
	}
}
