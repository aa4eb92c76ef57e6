package layers

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/manifests"
)

// Mirror copies all that a recipe's up-to-date lock pins. It fetches nothing that the mirror already has.
func Mirror(ctx context.Context, in bake.Input, to *mirror.Writer) error {
	b, err := newBaker(in)
	if err != nil {
		return err
	}
	for i, script := range b.recipe.Run {
		if script.Network {
			b.log.Warn(b.recipe.Errorf(fmt.Sprintf("run[%d]", i), "no mirror holds what a script with network: true fetches, so build --offline will refuse this recipe").Error())
		}
	}
	for _, part := range []struct {
		task string
		copy func(context.Context, *mirror.Writer) error
	}{{"mirror files", b.mirrorDownloads}, {"mirror images", b.mirrorImages}, {"mirror packages", b.mirrorPackages}} {
		b.progress.Report(progress.Event{Task: part.task, State: progress.Running})
		err := part.copy(ctx, to)
		if b.progress.Finish(part.task, err); err != nil {
			return err
		}
	}
	return nil
}

func (b *baker) mirrorDownloads(ctx context.Context, to *mirror.Writer) error {
	return eachOf(ctx, b.downloads(), func(ctx context.Context, _ int, d download) error {
		pin, _ := findDownload(b.lock, d)
		// A build looks for the mirror's copy of every URL, so one will do.
		name, err := fetch.MirrorNameOf(d.URLs[0])
		if err != nil {
			return b.recipe.Errorf(d.field, "%w", err)
		}
		file := mirror.File{Name: name, SHA256: pin.SHA256}
		place, ok := to.Find(file)
		if !ok {
			blob, err := b.get(ctx, d)
			if err != nil {
				return err
			}
			if place, err = to.AddFile(file, blob.Path); err != nil {
				return err
			}
		}
		if d.ChecksumURL == "" || place != name {
			return nil
		}
		return b.mirrorChecksums(ctx, to, d, to.Path(place))
	})
}

// mirrorChecksums copies a download's checksum file, which lets other recipes be locked against the mirror. No locked build needs it.
func (b *baker) mirrorChecksums(ctx context.Context, to *mirror.Writer, d download, file string) error {
	name, err := fetch.MirrorNameOf(d.ChecksumURL)
	if err != nil {
		return b.recipe.Errorf(d.field, "%w", err)
	}
	own := fetch.New(fetch.Options{Mirror: to.Path(""), Offline: true})
	for _, client := range []*fetch.Client{own, b.fetch} {
		var text []byte
		if text, err = client.ChecksumFile(ctx, fetch.Request{URLs: d.URLs, ChecksumURL: d.ChecksumURL}, file); err == nil {
			return to.AddBytes(name, text)
		}
	}
	if ctx.Err() == nil {
		b.log.Warn(b.recipe.Errorf(d.field, "the checksum file of %s, which only locking needs, is left out: %w", d.label(), err).Error())
	}
	return nil
}

func (b *baker) mirrorImages(ctx context.Context, to *mirror.Writer) error {
	wanted, err := b.wantedImages()
	if err != nil {
		return err
	}
	layout, err := b.oci.OpenMirror(to, b.log)
	if err != nil {
		return err
	}
	return eachOf(ctx, slices.DeleteFunc(wanted, func(w wantedImage) bool { return w.From != "" }), func(ctx context.Context, _ int, w wantedImage) error {
		pin, _ := b.findImage(b.lock, w.Ref)
		if err := layout.Add(ctx, oci.Pin{Ref: w.Ref, Digest: pin.Digest}, b.recipe.Base.Arch); err != nil {
			return b.recipe.Errorf(w.field, "%w", err)
		}
		return nil
	})
}

func (b *baker) mirrorPackages(ctx context.Context, to *mirror.Writer) error {
	file := func(p manifests.LockedPackage) mirror.File {
		return mirror.File{Name: fetch.MirrorName(fetch.MirrorDebs, p.Path), SHA256: p.SHA256}
	}
	var missing []manifests.LockedPackage
	for _, p := range slices.Concat(b.lock.Base.Packages, b.lock.Mounter.Packages) {
		if _, ok := to.Find(file(p)); !ok && !slices.Contains(missing, p) {
			missing = append(missing, p)
		}
	}
	paths, err := b.apt.Download(ctx, missing)
	for i := 0; i < len(paths) && err == nil; i++ {
		if err = context.Cause(ctx); err == nil {
			_, err = to.AddFile(file(missing[i]), paths[i])
		}
	}
	return err
}
