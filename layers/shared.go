package layers

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
)

const sharedTreeType = "application/vnd.nodebake.tree.v1+zstd"

// sharedCache keeps the trees that take long to make in registries. Whatever goes wrong there costs only time.
type sharedCache struct {
	bake.Shared
	fetch.Options
	oci *oci.Client
}

func newSharedCache(in bake.Input) *sharedCache {
	o := in.Fetch
	// The user has named these registries, so they count as mirrors; and building is quicker than waiting for one.
	o.Mirror, o.MirrorOnly, o.Patience = "", false, fetch.Patience{Attempts: 2, MaxWait: 5 * time.Second, Stall: 20 * time.Second}
	return &sharedCache{in.Shared, o, oci.New(o)}
}

// tree is tree.Cached, with the registries asked before build is called, and told afterwards.
func (s *sharedCache) tree(ctx context.Context, kind, key string, build func(*tree.Builder) error) (t *tree.Tree, hit bool, err error) {
	artifact := oci.Artifact{Tag: kind + "-" + tree.Name(key), MediaType: sharedTreeType}
	damaged := false
	for _, artifact.Repository = range s.From {
		t, _, err = tree.Cached(ctx, s.Cache, key, func(out *tree.Builder) error { return s.pull(ctx, artifact, out) })
		if hit = err == nil; hit || ctx.Err() != nil {
			break
		}
		if cache.IsDamage(err) { // the local cache's
			return nil, false, err
		}
		if !errors.Is(err, fs.ErrNotExist) {
			damaged = damaged || artifact.Repository == s.To
			s.Log.Warn("cannot take "+kind+" from the cache in "+artifact.Repository, "error", err.Error())
		}
	}
	if !hit {
		if t, hit, err = tree.Cached(ctx, s.Cache, key, build); err != nil {
			return nil, false, err
		}
	}
	artifact.Repository = s.To
	switch {
	case s.To == "":
	case !slices.Contains(s.Layers, kind):
		if kind == bake.SharedDebs {
			s.Log.Warn("the base is not sent to " + s.To + ", since it holds the recipe's own .deb files; add debs to --cache-layers to send it")
		}
	case damaged || !s.oci.HasArtifact(ctx, artifact):
		err := s.push(ctx, kind, artifact, t, damaged)
		if cache.IsDamage(err) {
			return nil, false, err
		}
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot send "+kind+" to the cache in "+s.To, "error", err.Error())
		}
	}
	return t, hit, context.Cause(ctx)
}

func (s *sharedCache) pull(ctx context.Context, a oci.Artifact, out *tree.Builder) error {
	packed, err := s.oci.PullArtifact(ctx, a)
	if err != nil {
		return err
	}
	defer packed.Close()
	r, err := zstd.NewReader(packed, zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return err
	}
	defer r.Close()
	// A tag that was moved to another tree would otherwise give a wrong image.
	tag := make([]byte, len(a.Tag))
	if _, err := io.ReadFull(r, tag); err != nil || string(tag) != a.Tag {
		return errors.New("its tag leads to something else")
	}
	return out.Receive(ctx, r)
}

// push sends a tree. A registry takes no blob whose digest it knows, whatever has become of its copy;
// so one that replaces a damaged blob ends in random bytes, which zstd's readers skip.
func (s *sharedCache) push(ctx context.Context, kind string, a oci.Artifact, t *tree.Tree, replace bool) (err error) {
	task := "send " + kind + " to " + a.Repository
	s.Progress.Report(progress.Event{Task: task, State: progress.Running})
	defer func() { s.Progress.Finish(task, err) }()
	if err := checkShareable(ctx, t); err != nil {
		return err
	}
	dir, err := s.Cache.TempDir("push")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	f, err := os.Create(filepath.Join(dir, "tree"))
	if err != nil {
		return err
	}
	defer f.Close()
	sum := sha256.New()
	packed := io.MultiWriter(f, sum)
	w, err := zstd.NewWriter(packed)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, a.Tag)
	if err := errors.Join(err, t.Send(ctx, w), w.Close()); err != nil {
		return err
	}
	if replace {
		if _, err := packed.Write(skippableFrame(rand.Text())); err != nil {
			return err
		}
	}
	size, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return s.oci.PushArtifact(ctx, a, cache.Blob{Path: f.Name(), SHA256: hex.EncodeToString(sum.Sum(nil)), Size: size})
}

// skippableFrame is that of RFC 8878, section 3.1.2.
func skippableFrame(content string) []byte {
	const magic = 0x184D2A50
	header := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, magic), uint32(len(content)))
	return append(header, content...)
}
