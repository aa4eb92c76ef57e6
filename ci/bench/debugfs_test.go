//go:build bench && linux

package bench_test

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/testenv"
)

// rootFS is the root partition of a disk, as debugfs reads it.
type rootFS struct {
	device    string
	blockSize int64
}

func openRoot(t *testing.T, raw string) rootFS {
	t.Helper()
	last := strings.Fields(testenv.Output(t, "partx", "--noheadings", "--output=START", "--nr=-1", raw))
	sector, err := strconv.ParseInt(last[0], 10, 64)
	check(t, err)
	fs := rootFS{device: fmt.Sprintf("%s?offset=%d", raw, sector*512)}
	size := regexp.MustCompile(`Block size: +(\d+)`).FindStringSubmatch(fs.ask(t, "stats -h")[0])
	if size == nil {
		t.Fatalf("the last partition of %s is not ext4", raw)
	}
	fs.blockSize, err = strconv.ParseInt(size[1], 10, 64)
	check(t, err)
	return fs
}

// ask returns the output of each request.
func (fs rootFS) ask(t *testing.T, requests ...string) []string {
	t.Helper()
	script := t.TempDir() + "/requests"
	write(t, script, strings.Join(requests, "\n")+"\n")
	// debugfs exits with 0 whatever happens, but then says more than its version.
	out := testenv.Output(t, "bash", "-c", `debugfs -f "$0" "$1" 2>"$0.err" && ! grep -v '^debugfs [0-9]' "$0.err" >&2`, script, fs.device)
	answers := regexp.MustCompile(`(?m)^debugfs: .*\n`).Split(out, -1)[1:]
	if len(answers) != len(requests) {
		t.Fatalf("debugfs gave %d answers to %d requests", len(answers), len(requests))
	}
	return answers
}

// extract copies files and directories to the same paths under dir.
func (fs rootFS) extract(t *testing.T, dir string, paths ...string) {
	t.Helper()
	for _, p := range paths {
		check(t, os.MkdirAll(dir+path.Dir(p), 0o755))
		fs.ask(t, fmt.Sprintf("rdump %q %q", p, dir+path.Dir(p)))
	}
}

// file is a file, directory or link, and where its data lies.
type file struct {
	inode  string
	blocks []string
}

// files returns everything in the file system by its path.
func (fs rootFS) files(t *testing.T) map[string]file {
	t.Helper()
	all := map[string]file{"/": {inode: "<2>"}}
	askEach := func(verb string, paths []string) []string {
		var requests []string
		for _, p := range paths {
			requests = append(requests, verb+" "+all[p].inode)
		}
		return fs.ask(t, requests...)
	}
	paths := []string{"/"}
	for dirs := []string{"/"}; len(dirs) > 0; {
		var next []string
		for i, listing := range askEach("ls -p", dirs) {
			for line := range strings.Lines(listing) {
				// /INODE/MODE/UID/GID/NAME/SIZE/
				f := strings.Split(line, "/")
				if len(f) != 8 || f[1] == "0" || f[5] == "." || f[5] == ".." {
					continue
				}
				p := path.Join(dirs[i], f[5])
				all[p], paths = file{inode: "<" + f[1] + ">"}, append(paths, p)
				if strings.HasPrefix(f[2], "04") {
					next = append(next, p)
				}
			}
		}
		dirs = next
	}
	for i, blocks := range askEach("blocks", paths) {
		all[paths[i]] = file{all[paths[i]].inode, strings.Fields(blocks)}
	}
	return all
}
