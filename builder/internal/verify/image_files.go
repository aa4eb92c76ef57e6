package verify

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/manifests"
)

// checkFiles compares every name in the image with the list of files that the manifest names.
func checkFiles(ctx context.Context, root *ext4.FS, recorded *manifests.FileList) (string, error) {
	if recorded == nil {
		return "", errors.New("the manifest names no list of files, so none can be compared; build the image again")
	}
	file, err := root.Open(recorded.Path)
	if err != nil {
		return "", err
	}
	list, err := mtree.Open(ctx, file, recorded.SHA256)
	if err != nil {
		return "", fmt.Errorf("%s: %w", recorded.Path, err)
	}
	var found findings
	c, err := mtree.Compare(list, func(change mtree.Change) error {
		found.add(change.String())
		return nil
	})
	if err != nil {
		return "", err
	}
	entries, digests := 0, linkedDigests{}
	err = root.Walk(ctx, "/", func(info *ext4.Info) error {
		was, err := c.Find(info.Path)
		if err != nil || was == nil && isLostAndFound(info) {
			return err
		}
		entries++
		return c.Check(was, info.Listed(), func() (string, error) { return digests.of(ctx, info) })
	})
	if err != nil {
		return "", err
	}
	if err := c.Finish("/"); err != nil {
		return "", err
	}
	return fmt.Sprintf("all %d are as recorded", entries), found.err()
}

// isLostAndFound recognises the one directory that ext4 adds to those that are listed.
func isLostAndFound(info *ext4.Info) bool {
	return info.Type == tree.Dir && info.Path == "/lost+found"
}

// linkedDigests caches the digests of files with several names, so that each is read once.
type linkedDigests map[ext4.Identity]string

func (known linkedDigests) of(ctx context.Context, info *ext4.Info) (string, error) {
	if sum, ok := known[info.Identity()]; ok {
		return sum, nil
	}
	content, err := info.Open()
	if err != nil {
		return "", err
	}
	sum, err := mtree.Digest(ctx, content)
	if info.Links > 1 {
		known[info.Identity()] = sum
	}
	return sum, err
}

// identityFiles must be empty or missing.
var identityFiles = []string{"/etc/machine-id", "/var/lib/dbus/machine-id", "/var/lib/systemd/random-seed"}

// checkNoIdentity looks for what would make every node from the image the same machine.
func checkNoIdentity(root *ext4.FS) (string, error) {
	var found []string
	for _, p := range identityFiles {
		data, err := root.ReadFile(p)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if text := strings.TrimSpace(string(data)); text != "" && text != "uninitialized" {
			found = append(found, p)
		}
	}
	files, err := root.ReadDir("/etc/ssh")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, f := range files {
		if isKey, _ := path.Match("ssh_host_*_key", path.Base(f.Path)); isKey {
			found = append(found, mtree.Printable(f.Path))
		}
	}
	if found != nil {
		return "", fmt.Errorf("every node would share %s", strings.Join(found, ", "))
	}
	return "no machine-id, SSH host key or random seed", nil
}

func checkComponents(ctx context.Context, root *ext4.FS, m *manifests.Manifest) (string, error) {
	if err := requireComponents(m); err != nil {
		return "", err
	}
	for _, c := range m.Components {
		binary, err := root.Open(c.Path)
		if err != nil {
			return "", fmt.Errorf("%s: %w", c.Name, err)
		}
		sum, err := mtree.Digest(ctx, binary)
		if err != nil {
			return "", fmt.Errorf("%s: %w", c.Name, err)
		}
		if sum != c.SHA256 {
			return "", fmt.Errorf("%s has the digest %s, and the manifest says %s", c.Path, sum, c.SHA256)
		}
	}
	return fmt.Sprintf("%d binaries match their digests", len(m.Components)), nil
}

func checkImageStore(root *ext4.FS, m *manifests.Manifest) (string, error) {
	if err := requireSandboxImage(m); err != nil {
		return "", err
	}
	db, err := root.ReadFile(imagestore.MetaDB)
	if err != nil {
		return "", err
	}
	records, err := imagestore.List(db)
	if err != nil {
		return "", err
	}
	for _, image := range m.Images {
		for _, name := range image.Names() {
			matches := func(r imagestore.Record) bool {
				return r.Name == name && isTarget(image, name, r.Digest) && (r.Pinned || !image.Pinned)
			}
			if !slices.ContainsFunc(records, matches) {
				return "", fmt.Errorf("containerd's store does not hold %s as the manifest describes it", name)
			}
		}
	}
	return fmt.Sprintf("%d in containerd's store", len(m.Images)), nil
}
