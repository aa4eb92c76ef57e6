package sandbox

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// IDCount is how many user and group ids a sandbox has. An owner beyond them shows as nobody.
const (
	IDCount = 65536
	nobody  = 65534
)

// sameAsRecord is a PAX record in place of a file's content. It names the loaded or staged file that has that content.
const sameAsRecord = "NODEBAKE.same-as"

// Contents adds the sandbox's whole root to b. What commands made has the time tree.Epoch. A file that still has the
// content which it was loaded or staged with keeps its data in that tree.
//
// With Options.InMemory it also returns the files that were read or run since their times were set to whole seconds,
// as loading and dpkg do.
func (s *Sandbox) Contents(ctx context.Context, b *tree.Builder) (accessed []string, _ error) {
	last, err := s.read(ctx, b, readRequest{All: true})
	return last.Accessed, err
}

func (s *Sandbox) read(ctx context.Context, b *tree.Builder, req readRequest) (reply, error) {
	r, w := io.Pipe()
	added := make(chan error)
	go func() {
		err := s.addWholeTar(ctx, b, r)
		r.CloseWithError(err)
		added <- err
	}()
	last, err := s.call(ctx, request{Read: &req}, w)
	w.CloseWithError(err)
	if err := cmp.Or(err, <-added); err != nil {
		return reply{}, fmt.Errorf("read the sandbox's files: %w", err)
	}
	return last, nil
}

// addWholeTar also reads the padding after the archive, so that its writer does not block.
func (s *Sandbox) addWholeTar(ctx context.Context, b *tree.Builder, r io.Reader) error {
	err := tree.EachMember(ctx, r, func(h *tar.Header, content io.Reader) error {
		if err := b.AddTarEntry(h, content); err != nil {
			return err
		}
		if origin, ok := h.PAXRecords[sameAsRecord]; ok {
			e, same := b.Find(strings.TrimPrefix(h.Name, ".")), s.loaded[origin]
			e.Size, e.SHA256, e.Data = same.Size, same.SHA256, same.Data
		}
		return nil
	})
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, r)
	return err
}

// Changes is Contents for only what commands have made, changed and deleted: a
// layer to merge over the entries that the sandbox started with.
func (s *Sandbox) Changes(ctx context.Context, b *tree.Builder) error {
	last, err := s.read(ctx, b, readRequest{})
	if err != nil {
		return err
	}
	b.Walk(func(e *tree.Entry) {
		old := s.loaded[e.Path]
		if old == nil || e.Implied {
			return
		}
		e.Opaque = old.Type != tree.Dir || e.Type != tree.Dir
		// An owner that the sandbox could not map, and that nothing changed, stays as it was.
		if e.UID == mappedID(old.UID) {
			e.UID, e.User = old.UID, old.User
		}
		if e.GID == mappedID(old.GID) {
			e.GID, e.Group = old.GID, old.Group
		}
	})
	for _, p := range last.Deleted {
		if err := b.Add(tree.Entry{Path: p, Type: tree.Deleted}); err != nil {
			return err
		}
	}
	return nil
}

func mappedID(id uint32) uint32 {
	if id >= IDCount {
		return nobody
	}
	return id
}
