package fetch

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/checksums"
)

const maxChecksumFile = 16 << 20

// parseChecksums finds the digests of the file at urls. A list of just one file
// is taken whatever name it gives, because that is often a path on a build machine.
func parseChecksums(text string, urls []*url.URL) (Want, error) {
	all := digestLines(text)
	if len(all) == 0 {
		return Want{}, errors.New("it holds no SHA-1, SHA-256 or SHA-512 digest")
	}
	found := all
	if len(all) > 1 {
		found = nil
		for i := 0; i < len(urls) && found == nil; i++ {
			found = closest(all, urls[i].Path)
		}
	}
	name := path.Base(urls[0].Path)
	if found == nil {
		return Want{}, fmt.Errorf("none of its %d digests is for %s", len(all), name)
	}
	var want Want
	byLength := map[int]*string{40: &want.SHA1, 64: &want.SHA256, 128: &want.SHA512}
	for _, c := range found {
		field := byLength[len(c.Digest)]
		if *field != "" && *field != c.Digest {
			return Want{}, fmt.Errorf("it has differing digests for %s", name)
		}
		*field = c.Digest
	}
	return want, nil
}

// digestLines returns the lines that hold a digest. The signature of a clear-signed list is not checked: the lock pins the file.
func digestLines(text string) []checksums.Line {
	text, _, _ = strings.Cut(text, "-----BEGIN PGP SIGNATURE-----")
	return slices.DeleteFunc(checksums.Parse([]byte(text)), func(line checksums.Line) bool { return line.Digest == "" })
}

// closest returns the lines whose names share the most trailing parts with p,
// so that amd64/tool and arm64/tool are told apart.
func closest(all []checksums.Line, p string) (found []checksums.Line) {
	parts, best := strings.Split(p, "/"), 1
	for _, c := range all {
		names, shared := strings.Split(strings.TrimSpace(c.Name), "/"), 0
		for shared < min(len(names), len(parts)) && names[len(names)-1-shared] == parts[len(parts)-1-shared] {
			shared++
		}
		if shared > best {
			best, found = shared, nil
		}
		if shared == best {
			found = append(found, c)
		}
	}
	return found
}
