package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// The folders of a mirror.
const (
	MirrorFiles  = "files"
	MirrorDebs   = "debs"
	MirrorImages = "images"
	// MirrorByDigest has files by their SHA-256, for those whose own place another has taken.
	MirrorByDigest = "sha256"
)

// MirrorName returns the place in a mirror of the file name in the folder dir. No ".." in name leads out of dir.
func MirrorName(dir, name string) string { return path.Join(dir, path.Clean("/"+name)) }

func filesDir(u *url.URL) string { return MirrorFiles + "/" + u.Host }

// MirrorNameOf returns the place in a mirror of what a URL serves. It has neither the URL's credentials nor its query.
// It is empty if the URL's path may hold a part of a password; the file then belongs in MirrorByDigest.
func MirrorNameOf(rawURL string) (string, error) {
	urls, err := parseURLs(rawURL)
	if err != nil || safeurl.Ambiguous(rawURL) {
		return "", err
	}
	return MirrorName(filesDir(urls[0]), urls[0].Path), nil
}

// MirrorFolder returns the folder of a mirror that is not on the network.
func MirrorFolder(mirror string) (folder string, ok bool) {
	folder, isFile := strings.CutPrefix(mirror, "file://")
	return folder, isFile || !strings.Contains(mirror, "://")
}

// CheckMirror returns a name for the mirror that holds no secret, if it is a folder or a well-formed URL.
func CheckMirror(mirror string) (string, error) {
	if folder, ok := MirrorFolder(mirror); ok {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			return "", fmt.Errorf("the mirror %s is neither a folder nor a URL", safeurl.Redact(mirror))
		}
		return folder, nil
	}
	urls, err := parseURLs(mirror)
	if err != nil {
		return "", errors.New("the mirror is neither a folder nor a URL of the form https://HOST/PATH or http://HOST/PATH")
	}
	return label(urls[0]), nil
}

// Mirrored returns the mirror's file name in its folder dir, if there is a mirror.
func (c *Client) Mirrored(dir, name string) (s Source, ok bool) {
	mirror, rel := c.opts.Mirror, MirrorName(dir, name)
	if mirror == "" {
		return Source{}, false
	}
	if folder, ok := MirrorFolder(mirror); ok {
		s = File(filepath.Join(folder, rel))
	} else if base, err := parseURLs(mirror); err != nil {
		s = failing("the mirror", errors.New("it is neither a folder nor an http or https URL"))
	} else {
		u := base[0]
		u.Path, u.RawPath = path.Join("/", u.Path, rel), ""
		// S3 reads "+" as a space.
		u.RawPath = strings.ReplaceAll(u.EscapedPath(), "+", "%2B")
		if s = httpSource(u, c.transport, nil); c.opts.Offline {
			s = failing(s.Label, ErrOffline)
		}
	}
	s.Mirror = true
	return s, true
}

// byDigest returns the mirror's place for a file that is not at its own. It is
// tried first, since the file's own place then holds something else.
func (c *Client) byDigest(sha256 string) []Source {
	s, ok := c.Mirrored(MirrorByDigest, strings.ToLower(sha256))
	if !ok || sha256 == "" {
		return nil
	}
	s.unlikely = true
	return []Source{s}
}

// MirroredPackage returns the mirror's places for a package, given its path in its repository.
func (c *Client) MirroredPackage(path, sha256 string) []Source {
	s, ok := c.Mirrored(MirrorDebs, path)
	if !ok {
		return nil
	}
	return append(c.byDigest(sha256), s)
}

// ChecksumFile returns the content of r.ChecksumURL, provided that it gives the digest of file.
func (c *Client) ChecksumFile(ctx context.Context, r Request, file string) ([]byte, error) {
	urls, err := parseURLs(r.URLs...)
	if err != nil {
		return nil, err
	}
	list, err := c.published(ctx, r.ChecksumURL, urls)
	if err != nil {
		return nil, err
	}
	sums, err := newVerifier(list.want)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err := io.Copy(sums, f); err != nil {
		return nil, err
	}
	return list.text, sums.check()
}
