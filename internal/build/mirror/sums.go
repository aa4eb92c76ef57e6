package mirror

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/internal/checksums"
)

// sumsFile lists the pinned files as sha256sum does. It tells a corrupt file from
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
	for _, line := range checksums.Parse(data) {
		if len(line.Digest) == 2*sha256.Size && filepath.IsLocal(line.Name) {
			s[line.Name] = line.Digest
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
