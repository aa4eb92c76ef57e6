package drift

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/image"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// baselinePath lists the entries that provisioning changed, as it left them.
	baselinePath = paths.StateDir + "/baseline.mtree"
	// removed is the type, in that list, of an entry that provisioning removed.
	removed mtree.Type = "removed"
)

// Record saves how the node now differs from its image as the baseline, so that Check attributes it to provisioning.
// A change to one of the manifest's binaries is never part of it. Without a list of files, Record does nothing.
func Record(ctx context.Context, h *host.Host) error {
	err := record(ctx, h)
	if ctx.Err() != nil {
		return err // it is still pending
	}
	return errors.Join(err, h.RemoveAll(pendingPath))
}

func record(ctx context.Context, h *host.Host) error {
	m, err := image.ReadManifest(h)
	if err != nil || m.FileList == nil {
		return err
	}
	binaries := map[string]bool{}
	for _, c := range m.Components {
		if resolved, err := h.Resolve(c.Path); err == nil {
			binaries[resolved] = true
		}
	}
	w, err := walk(ctx, h, m, scope{ignored: volatile, extensible: extensibleDirs(m)}, trustDirs)
	if err != nil {
		return err
	}
	lines := []byte("#mtree\n")
	for _, c := range w.changes {
		if c.Now == nil {
			lines = fmt.Appendln(lines, mtree.Entry{Path: c.Path(), Type: removed})
		} else if !binaries[c.Path()] {
			lines = fmt.Appendln(lines, c.Now)
		}
	}
	return h.WriteFile(baselinePath, lines, 0o600)
}

// loadBaseline returns the baseline's entries by path, or nil if there is no baseline.
func loadBaseline(h *host.Host) (map[string]*mtree.Entry, error) {
	data, err := h.ReadFile(baselinePath)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, needsRoot(err)
	case err != nil:
		return nil, err
	}
	baseline, list := map[string]*mtree.Entry{}, mtree.NewReader(bytes.NewReader(data))
	for {
		e, err := list.Next()
		if e == nil {
			return baseline, err
		}
		baseline[e.Path] = e
	}
}
