// Package limit has the bounds that several readers of untrusted input share. docs/reference/limits.md lists them with all others.
package limit

import (
	"fmt"
	"io"
	"os"
)

// The bounds of one archive, package, container layer or bundle, once it is unpacked.
const (
	Entries = 5_000_000
	Content = 256 << 30
)

// Document is the size of the largest lock, manifest or key file.
const Document = 64 << 20

// The errors for an archive that is beyond them.
var (
	ErrEntries = fmt.Errorf("it has more than %d entries, which is the limit", Entries)
	ErrContent = fmt.Errorf("it unpacks to more than %d GiB, which is the limit", Content>>30)
)

// ErrDocument is the error for a document that is too large.
var ErrDocument = fmt.Errorf("it is larger than %d MiB, which is the limit", Document>>20)

// ReadAll reads a document.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, Document+1))
	if len(data) > Document {
		return nil, ErrDocument
	}
	return data, err
}

// ReadFile is os.ReadFile for a document.
func ReadFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := ReadAll(f)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return data, nil
}
