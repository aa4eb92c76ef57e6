package osv

import (
	"context"

	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/usage"
)

// Mirror copies what a URL serves to where Get looks for it in a mirror, over any older copy.
func Mirror(ctx context.Context, url string, o fetch.Options, to *mirror.Writer) (Data, error) {
	d, err := Get(ctx, url, o)
	if err != nil {
		return Data{}, err
	}
	name, _ := fetch.MirrorNameOf(url) // Get has checked the URL
	if name == "" {
		return Data{}, usage.Errorf(usage.Advisories, "%s has no name in a mirror, because its path may hold a password", d.Name)
	}
	// Reading it keeps a proxy's error page from replacing good data.
	data, err := describe(ctx, Source{Name: d.Name, Path: d.Path})
	if d.Stale || d.FromMirror { // The mirror's own copy may be newer than the cache's, or than another mirror's.
		own, ownErr := describe(ctx, Source{Name: safeurl.Label(url), Path: to.Path(name)})
		if order := own.Modified.Compare(data.Modified); ownErr == nil && (order > 0 || order == 0 && d.Stale) {
			return own, to.ReplaceFile(mirror.File{Name: name, SHA256: own.SHA256}, to.Path(name))
		}
	}
	if err != nil {
		return Data{}, err
	}
	return data, to.ReplaceFile(mirror.File{Name: name, SHA256: data.SHA256}, d.Path)
}

func describe(ctx context.Context, s Source) (Data, error) {
	db, err := Load(ctx, []Source{s}, nil)
	if err != nil {
		return Data{}, err
	}
	return db.Data[0], nil
}
