package secretscan

import (
	"crypto/md5"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// DpkgInfoDir holds each package's scripts, list of files and md5sums.
const DpkgInfoDir = "/var/lib/dpkg/info"

// MayBePackaged reports whether a file is exempt if it is as its package installed it.
// Such files are published anyway, and often have keys for tests.
func MayBePackaged(name string) bool { return mtree.IsBelow(name, "/usr") }

// packageSums holds the lines of dpkg's md5sums files.
type packageSums map[string]bool

func readPackageSums(walk Walk) (packageSums, error) {
	sums := packageSums{}
	err := walk(DpkgInfoDir, func(f File) error {
		if path.Ext(f.Path) != ".md5sums" {
			return nil
		}
		var text strings.Builder
		if err := f.copyTo(&text); err != nil {
			return err
		}
		for line := range strings.SplitSeq(text.String(), "\n") {
			sums[line] = true
		}
		return nil
	})
	return sums, err
}

// has reports whether a file is as a package has it.
func (p packageSums) has(f File) (bool, error) {
	sum := md5.New()
	if err := f.copyTo(sum); err != nil {
		return false, err
	}
	start := fmt.Sprintf("%x  ", sum.Sum(nil))
	// A package may name /lib or /bin, which lead to /usr.
	return p[start+f.Path[1:]] || p[start+strings.TrimPrefix(f.Path, "/usr/")], nil
}

func (f File) copyTo(w io.Writer) error {
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := io.Copy(w, content); err != nil {
		return fmt.Errorf("read %s: %w", f.Path, err)
	}
	return nil
}
