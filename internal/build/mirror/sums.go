package mirror

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sumsFile lists the pinned files as sha256sum does. It tells a damaged file from
// another lock's, and lets people check a copy of the mirror. Builds do not read it.
const sumsFile = "mirror.sha256"

// sums holds the SHA-256 of each place.
type sums map[string]string

func readSums(dir string) (sums, error) {
	data, err := os.ReadFile(filepath.Join(dir, sumsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	s := sums{}
	for line := range strings.Lines(string(data)) {
		if sum, name, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "  "); len(sum) == 64 && filepath.IsLocal(name) {
			s[name] = sum
		}
	}
	return s, nil
}

// marshal leaves out the files that have been deleted.
func (s sums) marshal(dir string) (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			text = fmt.Appendf(text, "%s  %s\n", s[name], name)
		}
	}
	return text
}
