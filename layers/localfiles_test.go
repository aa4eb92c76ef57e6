package layers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/manifests"
)

// firstEntry makes the layer of the recipe's first files entry.
func firstEntry(t *testing.T, b *baker) (*tree.Tree, error) {
	l, err := b.make(t.Context(), b.fileStep(b.fileEntries()[0]), nil)
	if err != nil {
		return nil, err
	}
	return l.trees[0], nil
}

// wantTaken compares what the first entry puts below /x.
func wantTaken(t *testing.T, b *baker, want string) {
	t.Helper()
	taken, err := firstEntry(t, b)
	must(t, err)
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
	must(t, err)
	writeFile(t, filepath.Join(dir, name+".manifest.json"), string(manifest))
	for _, file := range []string{name + ".raw", name + ".gce.tar.gz", name + ".spdx.json", "SHA256SUMS", ".nodebake-" + strings.Repeat("A", 26)} {
		writeFile(t, filepath.Join(dir, file), "output")
	}
}

func openCache(t *testing.T, dir string) *cache.Cache {
	c, err := cache.Open(dir)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestFromIsTheSameBeforeAndAfterABuild(t *testing.T) {
	lock, err := (&manifests.Lock{APIVersion: manifests.APIVersion, Kind: manifests.KindLock}).Marshal()
	must(t, err)
	for _, output := range []string{"out", ".", "build/amd64/out", "site/out", "link/out", "site/../out"} {
		t.Run(output, func(t *testing.T) {
			b := testBaker(t, "files: [{path: /x, from: .}]", map[string]string{"site/index.html": "", "site/Cargo.lock": ""})
			dir := b.recipe.Dir
			must(t, os.Symlink("site", dir+"/link"))
			must(t, os.Mkdir(dir+"/empty", 0o755))
			b.host.Output = dir + "/" + output
			const want = "empty link nodebake.yaml site site/Cargo.lock site/index.html"
			wantTaken(t, b, want)

			must(t, os.MkdirAll(b.host.Output, 0o755))
			wantTaken(t, b, want)

			writeOutputs(t, b.host.Output, "t")
			writeFile(t, dir+"/nodebake.lock", string(lock))
			writeFile(t, dir+"/pins.json", string(lock))
			wantTaken(t, b, want)

			b.host.Output = t.TempDir()
			wantTaken(t, b, want)
		})
	}
}

func TestFromLeavesOutTheOutputDirectoryWhole(t *testing.T) {
	b := testBaker(t, "files: [{path: /x, from: .}]", map[string]string{"out/build.log": "", "out/t.raw.sig": ""})
	b.host.Output = filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(b.recipe.Dir+"/out", b.host.Output))
	wantTaken(t, b, "nodebake.yaml")
}

func TestFromKnowsARelativeOutputFromALinkedWorkingDirectory(t *testing.T) {
	b := testBaker(t, "files: [{path: /x, from: .}]", map[string]string{"site/a": ""})
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(b.recipe.Dir+"/site", link))
	must(t, os.MkdirAll(b.recipe.Dir+"/build/out", 0o755))
	t.Chdir(link)
	b.host.Output = "../build/out"
	wantTaken(t, b, "nodebake.yaml site site/a")
	must(t, os.Remove(b.host.Output))
	wantTaken(t, b, "nodebake.yaml site site/a")
}

func TestFromTellsOtherBuildsOutputsFromTheUsersFiles(t *testing.T) {
	b := testBaker(t, "files: [{path: /x, from: .}]", map[string]string{
		"mixed/notes": "", "mixed/disk.raw": "",
		"own/t.raw": "", "own/t.manifest.json": `{"kind": "Manifest"}`, "own/t.spdx.json": "{}", "own/SHA256SUMS": "",
		"bundles/k.bundle.tar.zst": "", "bundles/k.spdx.json": `{"creationInfo": {"creators": ["Tool: nodebake-0.1.0"]}}`,
	})
	writeOutputs(t, b.recipe.Dir+"/mixed", "other")
	wantTaken(t, b, "mixed mixed/disk.raw mixed/notes nodebake.yaml own own/SHA256SUMS own/t.manifest.json own/t.raw own/t.spdx.json")
}

func TestFromLeavesOutVersionControlAndCaches(t *testing.T) {
	b := testBaker(t, "files: [{path: /x, from: .}]", map[string]string{
		".git/config": "token", "sub/.git": "gitdir: ../.git/modules/sub", "sub/.gitignore": "", ".hg/hgrc": "", "sub/.svn/wc.db": "", ".jj/repo": "",
		".bare/HEAD": "", ".bare/objects/x": "", ".bare/refs/x": "", "caf\xe9/\xff": "",
	})
	openCache(t, b.recipe.Dir+"/.cache/earlier")
	const want = "caf\xe9 caf\xe9/\xff nodebake.yaml sub sub/.gitignore"
	wantTaken(t, b, want)
	if t.Failed() {
		return // a walk that enters the cache would fill the disk
	}
	b.cache = openCache(t, b.recipe.Dir+"/zz")
	wantTaken(t, b, want)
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
			b := testBaker(t, "files: [{path: /x, from: site}]", map[string]string{".git/config": "", "site/a": ""})
			dir := b.recipe.Dir
			b.host.Output = dir + "/out"
			writeOutputs(t, dir+"/out", "t")
			writeOutputs(t, dir+"/old", "t")
			openCache(t, dir+"/cache")
			must(t, os.Symlink(".git", dir+"/to-git"))
			must(t, os.Symlink("out/t.raw", dir+"/to-raw"))
			b.recipe.Files[0].From, b.recipe.Files[0].Extract = strings.CutSuffix(from, ", extract: on")
			_, err := firstEntry(t, b)
			wantError(t, err, "files[0].from: ")
			wantError(t, err, want)
		})
	}
}

func TestFromMayNameOtherFilesInTheOutputDirectory(t *testing.T) {
	b := testBaker(t, "files: [{path: /x, from: out}]", map[string]string{"out/bin/tool": ""})
	b.host.Output = b.recipe.Dir + "/out"
	writeOutputs(t, b.host.Output, "t")
	wantTaken(t, b, "bin bin/tool")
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
		b := testBaker(t, `files: [{path: /x, `+source+`, exclude: ["*.log", "!keep.log", /tmp/]}]`, files)
		wantTaken(t, b, "keep.log logs sub sub/tmp sub/tmp/d")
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
				b := testBaker(t, strings.Replace(recipe, "ENTRY", c.entry, 1), map[string]string{
					"site/sub/token": "", "open.tar": string(fakeregistry.Tar(fakeregistry.File("token", ""))), "closed.tar": string(fakeregistry.Tar(closed)),
					"packs/open.tar": string(fakeregistry.Tar(fakeregistry.File("token", ""))), "link": "",
				})
				must(t, os.Remove(b.recipe.Dir+"/link"))
				must(t, os.Symlink("site/sub/token", b.recipe.Dir+"/link"))
				private := filepath.Join(b.recipe.Dir, c.private)
				must(t, os.Chmod(private, c.mode))
				_, err := firstEntry(t, b)
				if !c.refused {
					must(t, err)
					return
				}
				for _, part := range []string{list + ".from: " + private + " is private", `mode: "0600"`, "chmod"} {
					wantError(t, err, part)
				}
				f := b.fileEntries()[0]
				f.Mode = "0640"
				l, err := b.make(t.Context(), b.fileStep(f), nil)
				must(t, err)
				if entries := l.trees[0].Entries; entries[len(entries)-1].Mode != 0o640 {
					t.Errorf("got %+v", entries)
				}
			})
		}
	}
}

func TestDirectoriesOutsideTheRecipesMayBePrivate(t *testing.T) {
	home := t.TempDir()
	writeFile(t, home+"/site/page", "")
	must(t, os.Chmod(home, 0o700))
	wantTaken(t, testBaker(t, "files: [{path: /x, from: "+home+"/site}]", map[string]string{}), "page")
}

func TestEveryUmaskGivesOneLayerOrNone(t *testing.T) {
	digests := map[string]bool{}
	for _, umask := range []os.FileMode{0, 0o002, 0o022, 0o027, 0o077} {
		b := testBaker(t, "files: [{path: /x, from: site}]", map[string]string{"site/sub/page": "", "site/script": "#!"})
		for name, mode := range map[string]os.FileMode{"": 0o777, "sub": 0o777, "sub/page": 0o666, "script": 0o777} {
			must(t, os.Chmod(filepath.Join(b.recipe.Dir, "site", name), mode&^umask))
		}
		taken, err := firstEntry(t, b)
		if umask&0o004 != 0 {
			wantError(t, err, "is private")
			continue
		}
		must(t, err)
		digests[tree.Digest(taken)] = true
	}
	if len(digests) != 1 {
		t.Errorf("got %d layers", len(digests))
	}
}
