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

// The directories of a mirror.
const (
	MirrorFiles  = "files"
	MirrorDebs   = "debs"
	MirrorImages = "images"
	// MirrorByDigest has files by their SHA-256, for those whose usual path holds another file.
	MirrorByDigest = "sha256"
)

// MirrorName returns the path in a mirror of the file name in the directory dir. No ".." in name leads out of dir.
func MirrorName(dir, name string) string { return path.Join(dir, path.Clean("/"+name)) }

func filesDir(u *url.URL) string { return MirrorFiles + "/" + u.Host }

// MirrorNameOf returns the path in a mirror of what a URL serves. It has neither the URL's credentials nor its query.
// It is empty if the URL's path may hold a part of a password; the file then belongs in MirrorByDigest.
func MirrorNameOf(rawURL string) (string, error) {
	urls, err := parseURLs(rawURL)
	if err != nil || safeurl.Ambiguous(rawURL) {
		return "", err
	}
	return MirrorName(filesDir(urls[0]), urls[0].Path), nil
}

// MirrorDir returns the directory of a mirror that is not on the network.
func MirrorDir(mirror string) (dir string, ok bool) {
	dir, isFile := strings.CutPrefix(mirror, "file://")
	return dir, isFile || !strings.Contains(mirror, "://")
}

// CheckMirror returns a name for the mirror that holds no secret, if it is a directory or a well-formed URL.
func CheckMirror(mirror string) (string, error) {
	if dir, ok := MirrorDir(mirror); ok {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return "", fmt.Errorf("the mirror %s is neither a directory nor a URL", safeurl.Redact(mirror))
		}
		return dir, nil
	}
	urls, err := parseURLs(mirror)
	if err != nil {
		return "", errors.New("the mirror is neither a directory nor a URL of the form https://HOST/PATH or http://HOST/PATH")
	}
	return label(urls[0]), nil
}

// Mirrored returns the source for a file in one of the mirror's directories, if there is a mirror.
func (c *Client) Mirrored(dir, name string) (s Source, ok bool) {
	if c.opts.Mirror == "" {
		return Source{}, false
	}
	s = c.mirrorSource(MirrorName(dir, name))
	s.Mirror = true
	return s, true
}

func (c *Client) mirrorSource(name string) Source {
	if dir, ok := MirrorDir(c.opts.Mirror); ok {
		return File(filepath.Join(dir, name))
	}
	base, err := parseURLs(c.opts.Mirror)
	if err != nil {
		return failing("the mirror", errors.New("it is neither a directory nor an http or https URL"))
	}
	u := base[0]
	u.Path, u.RawPath = path.Join("/", u.Path, name), ""
	// S3 reads "+" as a space.
	u.RawPath = strings.ReplaceAll(u.EscapedPath(), "+", "%2B")
	if c.opts.Offline {
		return failing(label(u), ErrOffline)
	}
	return httpSource(u, c.transport, nil)
}

// byDigest returns the mirror's source for a file that is not at its usual path. It is
// tried first, since the usual path then holds another file.
func (c *Client) byDigest(sha256 string) []Source {
	s, ok := c.Mirrored(MirrorByDigest, strings.ToLower(sha256))
	if !ok || sha256 == "" {
		return nil
	}
	s.optional = true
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
