package osv

import (
	"context"
	"os"

	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/usage"
)

// Mirror copies what a URL serves to where Get looks for it in a mirror, over any earlier copy.
func Mirror(ctx context.Context, url string, o fetch.Options, to *mirror.Writer) (Data, error) {
	d, err := Get(ctx, url, o)
	if err != nil {
		return Data{}, err
	}
	name, _ := fetch.MirrorNameOf(url) // Get has checked the URL
	if name == "" {
		return Data{}, usage.Errorf(usage.Advisories, "%s has no name in a mirror, because its path may hold a password", d.Name)
	}
	// The mirror's own copy may be newer than what an earlier run has cached.
	if _, err := os.Stat(to.Path(name)); err == nil && d.Stale {
		d.Path = to.Path(name)
	}
	// Reading it keeps a proxy's error page from replacing good data.
	db, err := Load(ctx, []Source{{Name: d.Name, Path: d.Path}}, nil)
	if err != nil {
		return Data{}, err
	}
	return db.Data[0], to.ReplaceFile(mirror.File{Name: name, SHA256: db.Data[0].SHA256}, d.Path)
}
