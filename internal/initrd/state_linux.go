package initrd

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/sealed"
)

// sealedRoot is a sealed root with its state partition mounted, and no writable directory yet.
// Nothing on that partition is trusted, so no link there is followed.
type sealedRoot struct {
	// dir is where the root is mounted.
	dir string
	// onDiscard is called for each path that is discarded. saveErr is set if it could not be moved to sealed.DiscardedDir.
	onDiscard func(path string, saveErr error)
}

// prepareOverlay returns the upper and work directories for an overlay on dir, and creates
// them if necessary. It discards the changes to guarded paths from the upper one.
func (r sealedRoot) prepareOverlay(dir string) (upper, work string, err error) {
	upper, work = sealed.ChangesDir+dir+"/upper", sealed.ChangesDir+dir+"/work"
	lower, err := os.Stat(r.dir + dir)
	if err != nil {
		return "", "", err
	}
	// An overlay's top directory has the mode and owner of the upper one.
	if err := errors.Join(r.ensureDir(upper, lower), r.ensureDir(work, nil)); err != nil {
		return "", "", err
	}
	if dir == "/etc" {
		if err := r.discardGuarded(upper, dir); err != nil {
			return "", "", err
		}
	}
	return r.dir + upper, r.dir + work, nil
}

// ensureDir makes p and its parents on the state partition real directories, replacing anything
// else. A new p gets the mode and owner of template, if that is not nil.
func (r sealedRoot) ensureDir(p string, template fs.FileInfo) error {
	if p == sealed.StateMount {
		return nil
	}
	if err := r.ensureDir(path.Dir(p), nil); err != nil {
		return err
	}
	if info, err := os.Lstat(r.dir + p); err == nil && info.IsDir() {
		return nil
	}
	if err := os.RemoveAll(r.dir + p); err != nil {
		return err
	}
	if template == nil {
		return os.Mkdir(r.dir+p, 0o700)
	}
	// Rename last, so that a power cut cannot leave an /etc that only root can read.
	temp, stat := r.dir+p+".new", template.Sys().(*syscall.Stat_t)
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	if err := os.Mkdir(temp, 0o700); err != nil {
		return err
	}
	if err := errors.Join(os.Chown(temp, int(stat.Uid), int(stat.Gid)), os.Chmod(temp, template.Mode())); err != nil {
		return err
	}
	return os.Rename(temp, r.dir+p)
}

// discardGuarded removes the guarded paths from upper, which holds the node's changes to dir.
func (r sealedRoot) discardGuarded(upper, dir string) error {
	// With either xattr, the directory would hide the image's own.
	for _, name := range []string{"trusted.overlay.opaque", "trusted.overlay.redirect"} {
		if _, err := unix.Lgetxattr(r.dir+upper, name, nil); err != nil {
			continue
		}
		if err := unix.Lremovexattr(r.dir+upper, name); err != nil {
			return &fs.PathError{Op: "remove " + name + " from", Path: upper, Err: err}
		}
	}
	entries, err := os.ReadDir(r.dir + upper)
	if err != nil {
		return err
	}
	for _, e := range entries {
		stored, p := upper+"/"+e.Name(), dir+"/"+e.Name()
		isParent := isParentOfAgentFile(p)
		switch {
		case isParent && e.IsDir():
			err = r.discardGuarded(stored, p)
		case isParent, sealed.Guarded(p) && !r.isAgentFile(stored, p, e):
			err = r.discard(stored, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isParentOfAgentFile reports whether p is a directory above one of the guarded paths that the agent writes.
func isParentOfAgentFile(p string) bool {
	contains := func(file string) bool { return paths.Within(path.Dir(file), p) }
	return contains(paths.KubernetesLink) || slices.ContainsFunc(dropin.All(), func(f dropin.File) bool { return contains(f.Path) })
}

// isAgentFile reports whether what is stored for the guarded path p is exactly what the agent would write there.
func (r sealedRoot) isAgentFile(stored, p string, e fs.DirEntry) bool {
	if p == paths.KubernetesLink {
		target, _ := os.Readlink(r.dir + stored)
		baked, _ := os.ReadDir(r.dir + paths.KubernetesDir)
		return slices.ContainsFunc(baked, func(version fs.DirEntry) bool { return target == paths.KubernetesDir+"/"+version.Name() })
	}
	info, err := e.Info()
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	return slices.ContainsFunc(dropin.All(), func(f dropin.File) bool {
		if f.Path != p || info.Size() != int64(len(f.Text)) {
			return false
		}
		text, _ := os.ReadFile(r.dir + stored)
		return string(text) == f.Text
	})
}

// discard moves what is stored for p to where its owner can still find it. If that fails,
// as on a full disk, it deletes it: otherwise the node would never boot again.
func (r sealedRoot) discard(stored, p string) error {
	saveErr := r.move(stored, sealed.DiscardedDir+p)
	r.onDiscard(p, saveErr)
	if saveErr != nil {
		return os.RemoveAll(r.dir + stored)
	}
	return nil
}

func (r sealedRoot) move(from, to string) error {
	if err := r.ensureDir(path.Dir(to), nil); err != nil {
		return err
	}
	if err := os.RemoveAll(r.dir + to); err != nil {
		return err
	}
	return os.Rename(r.dir+from, r.dir+to)
}
