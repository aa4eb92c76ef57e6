// Package drift compares a node's files with those of its image, and with what provisioning made of them.
package drift

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// IgnorePath may hold a pattern on each line, for what a node is meant to change.
	IgnorePath = "/etc/nodebake/check-ignore"
	// baselinePath lists how provisioning left the names that it changed.
	baselinePath = paths.StateDir + "/baseline.mtree"
	// removed is the type, in that list, of a name that provisioning took away.
	removed mtree.Type = "removed"
)

// Options are the settings of Check.
type Options struct {
	// Quick reads only the files whose change time shows that they have been touched.
	Quick  bool
	Ignore mtree.Patterns
}

// Report is the outcome of Check. Its lists are in the order of their paths.
type Report struct {
	Image   string
	Entries int
	// HasBaseline is false on a node that the agent has not provisioned.
	HasBaseline bool
	// Provisioned differ from the image just as provisioning left them. Drift is all other changes.
	Provisioned, Drift []mtree.Change
}

// Record notes how the node now differs from its image, as the work of provisioning.
// A change to one of the manifest's programs is never that. Without a list of files it does nothing.
func Record(ctx context.Context, h *host.Host) error {
	m, err := readManifest(h)
	if err != nil || m.FileList == nil {
		return err
	}
	programs := map[string]bool{}
	for _, c := range m.Components {
		if real, err := h.Resolve(c.Path); err == nil {
			programs[real] = true
		}
	}
	lines := []byte("#mtree\n")
	w := &walker{quick: true, hasty: true, ignored: volatile(), report: func(c mtree.Change) error {
		if c.Now == nil {
			lines = fmt.Appendln(lines, mtree.Entry{Path: c.Path(), Type: removed})
		} else if !programs[c.Path()] {
			lines = fmt.Appendln(lines, c.Now)
		}
		return nil
	}}
	if err := w.walk(ctx, h, m); err != nil {
		return err
	}
	return h.WriteFile(baselinePath, lines, 0o600)
}

// Check finds what has changed since provisioning. It writes nothing.
func Check(ctx context.Context, h *host.Host, o Options) (*Report, error) {
	m, err := readManifest(h)
	switch {
	case err != nil:
		return nil, err
	case m.Bundle != "":
		return nil, fault.New(fault.Platform, "this machine was made from a bundle: its system comes from its own distribution, so there is no image to compare it with").
			WithHint(`check its packages with "dpkg --verify"`)
	case m.FileList == nil:
		return nil, fault.New(fault.Platform, "this image is from before nodebake recorded a list of files").WithHint("build it again")
	}
	baseline, err := readBaseline(h)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", baselinePath, err)
	}
	r := &Report{Image: m.Name, HasBaseline: baseline != nil}
	w := &walker{quick: o.Quick, images: true, ignored: append(volatile(), o.Ignore...), report: func(c mtree.Change) error {
		r.sort(c, baseline[c.Path()])
		delete(baseline, c.Path())
		return nil
	}}
	if err := w.ignored.AddLines(h.Text(IgnorePath)); err != nil {
		return nil, fault.New(fault.Usage, "%s: %w", IgnorePath, err)
	}
	if err := w.walk(ctx, h, m); err != nil {
		return nil, err
	}
	r.Entries = w.entries
	return r, r.addUndone(ctx, w, baseline)
}

// sort puts a difference from the image in one of the lists. left is how provisioning left the name, if it changed it.
func (r *Report) sort(c mtree.Change, left *mtree.Entry) {
	switch {
	case left == nil:
		r.Drift = append(r.Drift, c)
	case c.Now == nil && left.Type == removed, c.Now != nil && len(left.Differences(c.Now)) == 0:
		r.Provisioned = append(r.Provisioned, c)
	case left.Type == removed:
		r.Drift = append(r.Drift, mtree.Change{Now: c.Now})
	default:
		r.Drift = append(r.Drift, mtree.Change{Was: left, Now: c.Now})
	}
}

// addUndone adds the names that provisioning changed, and that are as in the image again.
func (r *Report) addUndone(ctx context.Context, w *walker, baseline map[string]*mtree.Entry) error {
	w.report = func(c mtree.Change) error {
		r.sort(c, c.Was)
		return nil
	}
	for p, left := range baseline {
		now, err := describe(w.real(p), p)
		if err != nil && w.exists(p) {
			return err
		}
		if err := w.changed(ctx, mtree.Change{Was: left, Now: now.Entry}); err != nil {
			return err
		}
	}
	for _, list := range [][]mtree.Change{r.Provisioned, r.Drift} {
		slices.SortFunc(list, func(a, b mtree.Change) int { return mtree.ComparePaths(a.Path(), b.Path()) })
	}
	return nil
}

func (w *walker) walk(ctx context.Context, h *host.Host, m *manifests.Manifest) (err error) {
	if w.root, err = filepath.EvalSymlinks(h.Root); err != nil {
		return err
	}
	w.open = openFolders(m)
	file, err := h.Open(m.FileList.Path)
	if errors.Is(err, fs.ErrPermission) {
		return fault.New(fault.Other, "%w", err).WithHint("run it as root")
	}
	var list *mtree.Reader
	if err == nil {
		defer file.Close()
		list, err = mtree.Open(ctx, file, m.FileList.SHA256)
	}
	if err != nil {
		return fault.New(fault.NoManifest, "the image's list of files, %s, is unusable: %w", m.FileList.Path, err)
	}
	return w.run(ctx, list)
}

func readManifest(h *host.Host) (m *manifests.Manifest, _ error) {
	data, err := h.ReadFile(manifests.ManifestPath)
	if err == nil {
		m, err = manifests.ParseManifest(data)
	}
	if err != nil {
		return nil, fault.New(fault.NoManifest, "this is not a baked image: its manifest is unusable: %w", err)
	}
	return m, nil
}

// readBaseline returns nil if there is none.
func readBaseline(h *host.Host) (map[string]*mtree.Entry, error) {
	data, err := h.ReadFile(baselinePath)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, fault.New(fault.Other, "%w", err).WithHint("run it as root")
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
