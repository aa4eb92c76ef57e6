package osv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/usage"
)

// Default stands for OSV's public dumps in a list of locations.
const Default = "default"

const (
	dumpsURL = "https://storage.googleapis.com/osv-vulnerabilities/"
	// maxAge is how long a public dump is used without downloading it again.
	maxAge = time.Hour
)

// Source is a directory, a zip archive or a JSON file on this host.
type Source struct {
	// Name is what the user calls it.
	Name string
	Path string
}

// IsURL tells a location that is downloaded from a path.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// Expand replaces Default by the URLs of the ecosystems' dumps. An empty list means Default.
func Expand(locations, ecosystems []string) (expanded []string) {
	if len(locations) == 0 {
		locations = []string{Default}
	}
	add := func(location string) {
		if !slices.Contains(expanded, location) {
			expanded = append(expanded, location)
		}
	}
	for _, location := range locations {
		if location != Default {
			add(location)
			continue
		}
		for _, ecosystem := range ecosystems {
			add(dumpsURL + family(ecosystem) + "/all.zip")
		}
	}
	return expanded
}

// Open returns the source at a path or a URL. Only a URL needs o.Cache.
func Open(ctx context.Context, location string, o fetch.Options) (Source, error) {
	if !IsURL(location) {
		if _, err := os.Stat(location); err != nil {
			return Source{}, usage.Errorf(usage.Advisories, "%v", safeurl.Error(err, location))
		}
		return Source{Name: location, Path: location}, nil
	}
	d, err := Get(ctx, location, o)
	return Source{Name: d.Name, Path: d.Path}, err
}

// Download is a copy of what a URL serves.
type Download struct {
	cache.Blob
	// Name is the URL without its secrets, and says so if the copy is the mirror's.
	Name string
	// Stale says that the copy is from an earlier run, and that nothing newer could be asked for.
	Stale      bool
	FromMirror bool
}

// lastDownload is the cache's note of what a URL has served.
type lastDownload struct {
	SHA256 string
	At     time.Time
}

func noteName(url string) string { return cache.Key("advisories", url) }

// Get downloads advisories into the cache. They change daily, so unlike pinned files
// they come from their origin if that can be reached, and only else from the mirror.
func Get(ctx context.Context, url string, o fetch.Options) (Download, error) {
	if _, err := fetch.MirrorNameOf(url); err != nil {
		return Download{}, usage.Errorf(usage.Advisories, "the advisories' URL is not of the form https://HOST/PATH or http://HOST/PATH")
	}
	name, note := safeurl.Label(url), noteName(url)
	var last lastDownload
	_ = json.Unmarshal(o.Cache.ReadNote(cache.Aliases, note), &last) // no note, no blob
	cached, isCached := o.Cache.Blob(last.SHA256)
	age := time.Since(last.At)
	if isCached && strings.HasPrefix(url, dumpsURL) && age >= 0 && age < maxAge && !o.Offline && !o.MirrorOnly {
		return Download{Blob: cached, Name: name}, nil
	}
	result, err := fetch.New(o).Get(ctx, fetch.Request{Name: name, URLs: []string{url}, Unpinned: true, OriginFirst: true})
	switch {
	case isCached && fetch.IsForbidden(err):
		return Download{Blob: cached, Name: name, Stale: true}, nil
	case fetch.IsForbidden(err):
		// The advice for a build's missing input does not apply, so the cause is not wrapped.
		text := fmt.Sprintf("%v\nwhere there is a network, \"nodebake mirror\" copies the advisories; or name a copy of them", err)
		return Download{}, usage.WithHint(errors.New(text), usage.Advisories)
	case err != nil:
		return Download{}, usage.WithHint(err, usage.Advisories)
	case result.FromMirror:
		return Download{Blob: result.Blob, Name: "the mirror's copy of " + name, FromMirror: true}, nil
	}
	text, _ := json.Marshal(lastDownload{result.SHA256, time.Now()})
	return Download{Blob: result.Blob, Name: name}, o.Cache.WriteNote(cache.Aliases, note, text)
}
