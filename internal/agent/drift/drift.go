// Package drift compares a node's files with those of its image, and with how provisioning left them.
package drift

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/image"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// IgnorePath may hold a pattern on each line, for files that a node is meant to change.
const IgnorePath = "/etc/nodebake/check-ignore"

// Options are the settings of Check.
type Options struct {
	// Quick reads a file only if its change time shows that it was touched.
	Quick  bool
	Ignore mtree.Patterns
}

// Report is the result of Check. Its lists are sorted by path.
type Report struct {
	Image   string
	Entries int
	// HasBaseline is false on a node that the agent has not provisioned.
	HasBaseline bool
	// Provisioned are the changes that are still as provisioning left them. Drift is all others.
	Provisioned, Drift []mtree.Change
}

// Check finds what has changed since provisioning. It writes nothing.
func Check(ctx context.Context, h *host.Host, o Options) (*Report, error) {
	m, err := image.ReadManifest(h)
	if err != nil {
		return nil, err
	}
	if m.Bundle != "" {
		return nil, fault.New(fault.Platform, "this machine was made from a bundle: its system comes from its own distribution, "+
			"so there is no image to compare it with").WithHint(`check its packages with "dpkg --verify"`)
	}
	if m.FileList == nil {
		return nil, fault.New(fault.Platform, "this image is from before nodebake recorded a list of files").WithHint("build it again")
	}
	baseline, err := loadBaseline(h)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", baselinePath, err)
	}
	ignored := slices.Concat(volatile, o.Ignore)
	if err := ignored.AddLines(h.Text(IgnorePath)); err != nil {
		return nil, fault.New(fault.Usage, "%s: %w", IgnorePath, err)
	}
	level := readAll
	if o.Quick {
		level = trustFiles
	}
	w, err := walk(ctx, h, m, scope{ignored: ignored, extensible: extensibleDirs(m), images: true}, level)
	if err != nil {
		return nil, err
	}

	r := &Report{Image: m.Name, Entries: w.entries, HasBaseline: baseline != nil}
	for _, c := range w.changes {
		r.add(c, baseline[c.Path()])
		delete(baseline, c.Path())
	}
	// What is left was changed by provisioning, and the walk did not report it: it may be as in the image again.
	for _, provisioned := range baseline {
		if err := r.addUnreported(ctx, w, provisioned); err != nil {
			return nil, err
		}
	}
	byPath := func(a, b mtree.Change) int { return mtree.ComparePaths(a.Path(), b.Path()) }
	slices.SortFunc(r.Provisioned, byPath)
	slices.SortFunc(r.Drift, byPath)
	return r, nil
}

// add puts a change in one of the lists. provisioned is the baseline's entry for its path, or nil.
func (r *Report) add(c mtree.Change, provisioned *mtree.Entry) {
	switch {
	case provisioned == nil:
		r.Drift = append(r.Drift, c)
	case c.Now == nil && provisioned.Type == removed, c.Now != nil && len(provisioned.Differences(c.Now)) == 0:
		r.Provisioned = append(r.Provisioned, c)
	case provisioned.Type == removed:
		r.Drift = append(r.Drift, mtree.Change{Now: c.Now})
	default:
		r.Drift = append(r.Drift, mtree.Change{Was: provisioned, Now: c.Now})
	}
}

func (r *Report) addUnreported(ctx context.Context, w *walker, provisioned *mtree.Entry) error {
	now, err := w.stat(w.hostPath(provisioned.Path), provisioned.Path)
	if err != nil && w.exists(provisioned.Path) {
		return err
	}
	c := mtree.Change{Was: provisioned, Now: now.Entry}
	relevant, err := w.refine(ctx, c)
	if relevant {
		r.add(c, provisioned)
	}
	return err
}
