package secretscan

import (
	"context"
	"io"
	"sync"
)

// File is a regular file of a root file system or a layer.
type File struct {
	Path string
	Open func() (io.ReadCloser, error)
}

// Walk visits every regular file that is not empty, at or below dir. A dir that is absent has none.
type Walk func(dir string, visit func(File) error) error

// ScanAll reports each file that holds a secret, and what kind. It leaves out what packages have installed under /usr.
func ScanAll(ctx context.Context, walk Walk, report func(path, what string)) error {
	var scanner Scanner
	packaged := sync.OnceValues(func() (packageSums, error) { return readPackageSums(walk) })
	return walk("/", func(f File) error {
		what, err := scanner.ScanFile(ctx, f)
		if err != nil || what == "" {
			return err
		}
		if MayBePackaged(f.Path) {
			sums, err := packaged()
			if err != nil {
				return err
			}
			if shipped, err := sums.has(f); err != nil || shipped {
				return err
			}
		}
		report(f.Path, what)
		return nil
	})
}

// ScanFile is Scan for a File.
func (s *Scanner) ScanFile(ctx context.Context, f File) (what string, _ error) {
	content, err := f.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	return s.Scan(ctx, f.Path, content)
}
