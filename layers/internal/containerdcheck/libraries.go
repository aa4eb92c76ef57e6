package containerdcheck

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// sharedLibraries returns a binary's loader and all the libraries that it loads from the system's directories.
func sharedLibraries(view *tree.View, binary string) ([]string, error) {
	files := []string{binary}
	for i := 0; i < len(files); i++ {
		needed, err := neededFiles(view, files[i])
		if err != nil {
			return nil, err
		}
		for _, p := range needed {
			if !slices.Contains(files, p) {
				files = append(files, p)
			}
		}
	}
	return files[1:], nil
}

func neededFiles(view *tree.View, file string) (paths []string, err error) {
	data, err := view.ReadFile(file)
	if err != nil {
		return nil, err
	}
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	for _, segment := range f.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		loader, err := io.ReadAll(segment.Open())
		if err != nil {
			return nil, err
		}
		paths = append(paths, strings.TrimRight(string(loader), "\x00"))
	}
	names, err := f.ImportedLibraries()
	if err != nil {
		return nil, err
	}
	dirs := view.ReadDir("/usr/lib")
	for _, name := range names {
		at := slices.IndexFunc(dirs, func(dir *tree.Entry) bool {
			return strings.HasSuffix(dir.Path, "-linux-gnu") && view.Stat(path.Join(dir.Path, name)) != nil
		})
		if at < 0 {
			return nil, fmt.Errorf("%s is not among the system's libraries", name)
		}
		paths = append(paths, path.Join(dirs[at].Path, name))
	}
	return paths, nil
}
