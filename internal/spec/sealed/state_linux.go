package sealed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// Root is a sealed root with its state partition mounted, and no writable folder yet.
// Nothing on that partition is trusted: no link there is followed.
type Root struct {
	// Dir is where the root is.
	Dir string
	// Discarded hears of each path that is taken out, and of why it is not in DiscardedDir, if so.
	Discarded func(path string, lost error)
}

// Prepare returns the folders for an overlay on dir, which it makes if need be.
// What upper holds has been cleared of the guarded paths.
func (r Root) Prepare(dir string) (upper, work string, err error) {
	upper, work = ChangesDir+dir+"/upper", ChangesDir+dir+"/work"
	lower, err := os.Stat(r.Dir + dir)
	if err == nil {
		// An overlay's top folder has the mode and owner of the upper one.
		err = errors.Join(r.makeFolder(upper, lower), r.makeFolder(work, nil))
	}
	if err == nil && dir == "/etc" {
		err = r.sift(upper, dir)
	}
	if err != nil {
		return "", "", fmt.Errorf("prepare the state partition for %s: %w", dir, err)
	}
	return r.Dir + upper, r.Dir + work, nil
}

// makeFolder sees to it that p and its parents on the state partition are folders. A new p takes after like, if that is given.
func (r Root) makeFolder(p string, like fs.FileInfo) error {
	if p == StateMount {
		return nil
	}
	if err := r.makeFolder(path.Dir(p), nil); err != nil {
		return err
	}
	if info, err := os.Lstat(r.Dir + p); err == nil && info.IsDir() {
		return nil
	}
	if err := os.RemoveAll(r.Dir + p); err != nil {
		return err
	}
	if like == nil {
		return os.Mkdir(r.Dir+p, 0o700)
	}
	// It gets its name last: after a power cut, /etc must not be left for root alone to read.
	unfinished, stat := r.Dir+p+".new", like.Sys().(*syscall.Stat_t)
	if err := os.RemoveAll(unfinished); err != nil {
		return err
	}
	if err := os.Mkdir(unfinished, 0o700); err != nil {
		return err
	}
	if err := errors.Join(os.Chown(unfinished, int(stat.Uid), int(stat.Gid)), os.Chmod(unfinished, like.Mode())); err != nil {
		return err
	}
	return os.Rename(unfinished, r.Dir+p)
}

// sift clears the folder changes, which holds the node's changes to dir.
func (r Root) sift(changes, dir string) error {
	// With either, the folder would hide the image's own.
	for _, name := range []string{"trusted.overlay.opaque", "trusted.overlay.redirect"} {
		if _, err := unix.Lgetxattr(r.Dir+changes, name, nil); err != nil {
			continue
		}
		if err := unix.Lremovexattr(r.Dir+changes, name); err != nil {
			return &fs.PathError{Op: "remove " + name + " from", Path: changes, Err: err}
		}
	}
	entries, err := os.ReadDir(r.Dir + changes)
	if err != nil {
		return err
	}
	for _, e := range entries {
		stored, p := changes+"/"+e.Name(), dir+"/"+e.Name()
		switch leads := leadsToException(p); {
		case leads && e.IsDir():
			err = r.sift(stored, p)
		case leads || Guarded(p) && !r.isAgents(stored, p, e):
			err = r.discard(stored, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// leadsToException reports whether p is a folder above something that the agent writes to a guarded path.
func leadsToException(p string) bool {
	leadsTo := func(file string) bool { return Within(path.Dir(file), p) }
	return leadsTo(paths.KubernetesLink) || slices.ContainsFunc(dropin.All(), func(f dropin.File) bool { return leadsTo(f.Path) })
}

// isAgents reports whether what is stored for the guarded path p is just what the agent would write there.
func (r Root) isAgents(stored, p string, e fs.DirEntry) bool {
	if p == paths.KubernetesLink {
		target, _ := os.Readlink(r.Dir + stored)
		baked, _ := os.ReadDir(r.Dir + paths.KubernetesDir)
		return slices.ContainsFunc(baked, func(version fs.DirEntry) bool { return target == paths.KubernetesDir+"/"+version.Name() })
	}
	return slices.ContainsFunc(dropin.All(), func(f dropin.File) bool {
		if info, err := e.Info(); f.Path != p || err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(f.Text)) {
			return false
		}
		text, _ := os.ReadFile(r.Dir + stored)
		return string(text) == f.Text
	})
}

// discard moves what is stored for p to where its owner can still find it. Where that
// cannot be done, as on a full disk, it deletes it: otherwise the node would never boot again.
func (r Root) discard(stored, p string) error {
	err := r.move(stored, DiscardedDir+p)
	r.Discarded(p, err)
	if err != nil {
		return os.RemoveAll(r.Dir + stored)
	}
	return nil
}

func (r Root) move(from, to string) error {
	if err := r.makeFolder(path.Dir(to), nil); err != nil {
		return err
	}
	if err := os.RemoveAll(r.Dir + to); err != nil {
		return err
	}
	return os.Rename(r.Dir+from, r.Dir+to)
}
