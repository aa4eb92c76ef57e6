package ignore

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestPatternsAgreeWithGit(t *testing.T) {
	dir, repository := t.TempDir(), t.TempDir()
	for _, name := range strings.Fields("a.log .log keep.log b.txt c.txt !x [!a] build/a build/keep.log src/build src/a.log src/x/build/b src/x/y/z.png src/z.png z.png") {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	git := func(args ...string) []string {
		cmd := exec.CommandContext(t.Context(), "git", append([]string{"--git-dir", repository, "--work-tree", dir}, args...)...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %v: %v\n%s", args, err, out)
		}
		return strings.Fields(string(out))
	}
	git("init", "-q")
	for line := range strings.Lines(`*.log
		/*.log
		*.log !keep.log
		!keep.log *.log
		build
		build/
		/build
		src/build
		build/ !build/keep.log
		build/* !build/keep.log
		build/** !build/keep.log
		**/build/b
		src/**/*.png
		src/*/*/*.png
		**/x/**/z.png
		**
		s**
		* !*/ !*.png
		[!b].txt
		[a-b].???
		\!x \[!a]`) {
		texts, args := strings.Fields(line), []string{"ls-files", "--others"}
		for _, text := range texts {
			args = append(args, "--exclude="+text)
		}
		patterns, err := Parse(texts...)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		err = fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
			excluded := name != "." && patterns.Match(name, d.IsDir())
			if excluded && d.IsDir() {
				return fs.SkipDir
			}
			if !excluded && !d.IsDir() {
				got = append(got, name)
			}
			return err
		})
		slices.Sort(got)
		if want := git(args...); err != nil || !slices.Equal(got, want) {
			t.Errorf("%v leave\n%v, %v\nand in git\n%v", texts, got, err, want)
		}
	}
}

func TestALeadingDotAnchors(t *testing.T) {
	if p, err := Parse("./build"); err != nil || !p.Match("build", true) || p.Match("src/build", true) {
		t.Errorf("got %v, %v", p, err)
	}
}

func TestPatternsThatCanMatchNothing(t *testing.T) {
	for _, text := range []string{"", "!", "/", ".", "../a", "a//b", "[a", `a\`, "[[:digit:]]"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
