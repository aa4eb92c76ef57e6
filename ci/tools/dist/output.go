package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/atomicfile"
)

// output is a release's files, none of which appears until all are whole.
type output struct {
	dir     string
	pending []*atomicfile.Pending
	digests map[string][]byte
}

func newOutput(dir string) *output { return &output{dir: dir, digests: map[string][]byte{}} }

func (o *output) add(name string, write func(io.Writer) error) error {
	if err := os.MkdirAll(o.dir, 0o755); err != nil {
		return err
	}
	f, err := atomicfile.Create(filepath.Join(o.dir, name))
	if err != nil {
		return err
	}
	o.pending = append(o.pending, f)
	digest := sha256.New()
	if err := write(io.MultiWriter(f, digest)); err != nil {
		return fmt.Errorf("write %s: %w", f.Path(), err)
	}
	o.digests[name] = digest.Sum(nil)
	return nil
}

func (o *output) addData(name string, data []byte) error {
	return o.add(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// sums lists, as sha256sum does, the files so far whose names have a prefix.
func (o *output) sums(prefix string) (list []byte) {
	for _, name := range slices.Sorted(maps.Keys(o.digests)) {
		if strings.HasPrefix(name, prefix) {
			list = fmt.Appendf(list, "%x  %s\n", o.digests[name], name)
		}
	}
	return list
}

func (o *output) commit() error {
	if err := atomicfile.Commit(o.pending...); err != nil {
		return err
	}
	for _, f := range o.pending {
		fmt.Println(f.Path())
	}
	return nil
}

func (o *output) discard() {
	for _, f := range o.pending {
		f.Discard()
	}
}
