package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/build/sumfile"
)

// addChecksums lists the outputs in the folder's SHA256SUMS if that is wanted, and takes out this image's other lines.
// Builds of other images wait until this one's files are in place, and keep their lines.
func (o *outputs) addChecksums(ctx context.Context, wanted bool) (err error) {
	path := filepath.Join(o.dir, sumfile.Name)
	if wanted {
		err = o.hashAll(ctx)
	} else if _, exists := statFile(path); !exists {
		return nil
	}
	if err == nil {
		o.unlock, err = sumfile.Lock(ctx, o.dir)
	}
	if err != nil {
		return err
	}
	list, err := sumfile.Read(o.dir)
	if err != nil {
		return err
	}
	changed := false
	for _, gone := range o.dropped {
		changed = list.Drop(filepath.Base(gone)) || changed
	}
	if wanted {
		list.DropMissing(o.dir)
		for _, out := range o.all {
			list.Set(filepath.Base(out.Path), out.sha256)
		}
		return o.addBytes(ctx, sumfile.Format, sumfile.Name, list.Bytes())
	}
	// A list that the user has written loses only the lines that become false.
	ours := o.wrote(ctx, path)
	for _, out := range o.all {
		if ours || !out.Unchanged {
			changed = list.Drop(filepath.Base(out.Path)) || changed
		}
	}
	switch {
	case !changed:
	case list.Empty():
		o.leftovers = append(o.leftovers, path)
	default:
		o.log.Warn(path + " no longer lists this image's files; ask for checksums to keep them there")
		err = o.addBytes(ctx, sumfile.Format, sumfile.Name, list.Bytes())
		o.all[len(o.all)-1].unlisted = true
	}
	return err
}

// hashAll gives every output so far its SHA-256. One that is unchanged is hashed at most once in its life.
func (o *outputs) hashAll(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for _, out := range o.all {
		if out.sha256 != "" {
			continue
		}
		g.Go(func() error {
			task := "hash " + out.Path
			err := o.hash(ctx, out, o.progress.Counter(task, out.Size))
			if o.progress.Finish(task, err); err != nil {
				return fmt.Errorf("%s: %w", task, err)
			}
			return nil
		})
	}
	return g.Wait()
}

func (o *outputs) hash(ctx context.Context, out *output, advance func(int64)) (err error) {
	var f *os.File
	if out.pending != nil {
		f = out.pending.File
	} else if f, err = os.Open(out.Path); err != nil {
		return err
	} else {
		defer f.Close()
	}
	content, err := export.FromFile(f) // which reads no hole
	if err != nil {
		return err
	}
	if out.sha256, err = content.SHA256(ctx, advance); err != nil || out.pending != nil {
		return err
	}
	if _, untouched := o.stamps.untouched(out.Path, out.inputs); !untouched {
		return errors.New("something else changed it meanwhile; build again")
	}
	o.stamps.note(out, f)
	return nil
}
