//go:build e2e && linux

package build

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/testenv"
)

// disk reads an image with other people's tools.
type disk struct {
	t    *testing.T
	path string
}

// partition returns the range of a partition, in bytes.
func (d disk) partition(number int) (offset, size int64) {
	out := testenv.Output(d.t, "sgdisk", "-i", strconv.Itoa(number), d.path)
	sectors := func(field string) int64 {
		n, err := strconv.ParseInt(regexp.MustCompile(field + `: (\d+)`).FindStringSubmatch(out)[1], 10, 64)
		must(d.t, err)
		return n * 512
	}
	return sectors("First sector"), sectors("Partition size")
}

// root returns the name by which e2fsprogs finds the root file system.
func (d disk) root() string {
	offset, _ := d.partition(2)
	return fmt.Sprintf("%s?offset=%d", d.path, offset)
}

// debugfs returns what a request prints, which is nothing for a path that does not exist.
func (d disk) debugfs(request string) string {
	d.t.Helper()
	return testenv.Output(d.t, "debugfs", "-R", request, d.root())
}

func (d disk) cat(path string) string { return d.debugfs("cat " + path) }

// stat returns debugfs's description with single spaces.
func (d disk) stat(path string) string {
	return strings.Join(strings.Fields(d.debugfs("stat "+path)), " ")
}

// checkFormats requires that e2fsck, fsck.vfat and sgdisk find nothing wrong.
func (d disk) checkFormats() {
	if out := testenv.Output(d.t, "e2fsck", "-fn", d.root()); strings.Contains(out, "? no") {
		d.t.Errorf("e2fsck would change something:\n%s", out)
	}
	wantAll(d.t, testenv.Output(d.t, "sgdisk", "-v", d.path), "No problems found")
	offset, size := d.partition(1)
	esp := d.t.TempDir() + "/esp"
	testenv.Output(d.t, "dd", "if="+d.path, "of="+esp, "bs=1M", "iflag=skip_bytes,count_bytes", "conv=sparse", fmt.Sprint("skip=", offset), fmt.Sprint("count=", size))
	if out := testenv.Output(d.t, "fsck.vfat", "-n", esp); strings.Count(out, "\n") != 2 {
		d.t.Errorf("fsck.vfat has more to say than its version and totals:\n%s", out)
	}
}

// changedBlocks compares two disks in the 512 KiB blocks of an EBS snapshot.
func changedBlocks(t *testing.T, a, b string) (changed, total int) {
	t.Helper()
	var files [2]*os.File
	for i, path := range []string{a, b} {
		var err error
		files[i], err = os.Open(path)
		must(t, err)
		defer files[i].Close()
	}
	blockA, blockB := make([]byte, 512<<10), make([]byte, 512<<10)
	for ; ; total++ {
		_, errA := io.ReadFull(files[0], blockA)
		_, errB := io.ReadFull(files[1], blockB)
		if errors.Is(errA, io.EOF) && errors.Is(errB, io.EOF) {
			return changed, total
		}
		must(t, errors.Join(errA, errB))
		if !bytes.Equal(blockA, blockB) {
			changed++
		}
	}
}
