package verify

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// files holds every name in the image against the list that the manifest vouches for.
func (v *verifier) files(ctx context.Context) (string, error) {
	recorded := v.manifest.FileList
	if recorded == nil {
		return "", errors.New("the manifest names no list of files, so none can be compared; build the image again")
	}
	file, err := v.root.Open(recorded.Path)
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
	err = v.root.Walk(ctx, "/", func(info *ext4.Info) error {
		was, err := c.Find(info.Path)
		if err != nil || was == nil && isLostAndFound(info) {
			return err
		}
		entries++
		return c.Judge(was, info.Listed(), func() (string, error) { return digests.of(ctx, info) })
	})
	if err == nil {
		err = c.Finish()
	}
	return fmt.Sprintf("all %d are as recorded", entries), found.unless(err)
}

// isLostAndFound knows the folder that the root gets besides what is listed.
func isLostAndFound(info *ext4.Info) bool {
	return info.Type == tree.Dir && info.Path == "/lost+found"
}

// linkedDigests keeps a file with several names from being read for each.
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

// noIdentity looks for what would make every node from the image the same machine.
func (v *verifier) noIdentity(context.Context) (string, error) {
	var found []string
	for _, p := range []string{"/etc/machine-id", "/var/lib/dbus/machine-id", "/var/lib/systemd/random-seed"} {
		data, err := v.root.ReadFile(p)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if text := strings.TrimSpace(string(data)); text != "" && text != "uninitialized" {
			found = append(found, p)
		}
	}
	files, err := v.root.ReadDir("/etc/ssh")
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
