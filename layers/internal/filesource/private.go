package filesource

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// checkPublic rejects files that not everyone may read on the host, since in the image everyone could.
// Keeping their modes instead would make the image depend on the umask.
func checkPublic(from string, files []hostfiles.File) error {
	// closedBy has, for each path, the outermost one at or above it that keeps others out.
	closedBy := map[string]*hostfiles.File{}
	for i, file := range files {
		closed := closedBy[path.Dir(file.Name)]
		if closed == nil && isPrivate(file.Info) {
			closed = &files[i]
		}
		if closed != nil && file.Info.Mode().IsRegular() {
			return privateError(filepath.Join(from, closed.Name), closed.Info, fmt.Sprintf("-R go+rX %q", from))
		}
		if closed != nil {
			closedBy[file.Name] = closed
		}
	}
	return nil
}

// checkPublicParents rejects a source below a private directory that is inside the recipe's directory.
// It checks both the path as written and the one that its links lead to.
func checkPublicParents(recipeDir, from string) error {
	top, err := os.Stat(recipeDir)
	if err != nil {
		return err
	}
	named, err := filepath.Abs(from)
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(named)
	if err != nil {
		return err
	}
	return cmp.Or(checkPublicUpTo(top, named), checkPublicUpTo(top, resolved))
}

// checkPublicUpTo accepts any path that is not below top.
func checkPublicUpTo(top fs.FileInfo, p string) error {
	var private error
	for p != filepath.Dir(p) {
		p = filepath.Dir(p)
		info, err := os.Stat(p)
		switch {
		case err != nil:
			return err
		case os.SameFile(info, top):
			return private
		case isPrivate(info):
			private = privateError(p, info, fmt.Sprintf("go+rX %q", p))
		}
	}
	return nil
}

func isWorldReadable(e tree.Entry) bool { return e.Type == tree.File && e.Mode&0o004 != 0 }

func isPrivate(info fs.FileInfo) bool {
	if info.IsDir() {
		return info.Mode()&0o005 != 0o005
	}
	return info.Mode()&0o004 == 0
}

func privateError(name string, info fs.FileInfo, chmodArgs string) error {
	return fmt.Errorf(`%s is private (mode %04o), and every user of a node could read what it holds. `+
		`To keep it private, add mode: "0600", or exclude it; if it is no secret, run: chmod %s`,
		name, info.Mode().Perm(), chmodArgs)
}
