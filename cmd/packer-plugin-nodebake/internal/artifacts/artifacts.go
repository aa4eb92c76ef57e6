// Package artifacts reads the files and the state of Packer's artifacts.
package artifacts

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder"
)

// GeneratedData is the state under which an artifact keeps its build variables.
const GeneratedData = "generated_data"

// DiskFile returns the file from which an artifact's disk is quickest to read, or "".
func DiskFile(files []string) string {
	for _, suffix := range builder.DiskSuffixes() {
		if i := slices.IndexFunc(files, func(file string) bool { return strings.HasSuffix(file, suffix) }); i >= 0 {
			return files[i]
		}
	}
	return ""
}

// SHA256 returns a file's digest in hex.
func SHA256(name string) (string, error) {
	f, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}
