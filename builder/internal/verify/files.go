package verify

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/hygiene"
	"github.com/nodebake/nodebake/internal/filelist"
	"github.com/nodebake/nodebake/internal/tree"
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
	list, err := filelist.Open(ctx, file, recorded.SHA256)
	if err != nil {
		return "", fmt.Errorf("%s: %w", recorded.Path, err)
	}
	var found findings
	c, err := filelist.Compare(list, func(change filelist.Change) error {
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
	sum, err := filelist.Digest(ctx, content)
	if info.Links > 1 {
		known[info.Identity()] = sum
	}
	return sum, err
}

// noIdentity looks for what would make every node from the image the same machine.
func (v *verifier) noIdentity(context.Context) (string, error) {
	var found []string
	for _, p := range []string{"/etc/machine-id", "/var/lib/dbus/machine-id", "/var/lib/systemd/random-seed"} {
		data, _ := v.root.ReadFile(p)
		if text := strings.TrimSpace(string(data)); text != "" && text != "uninitialized" {
			found = append(found, p)
		}
	}
	files, _ := v.root.ReadDir("/etc/ssh")
	for _, f := range files {
		if isKey, _ := path.Match("ssh_host_*_key", path.Base(f.Path)); isKey {
			found = append(found, filelist.Printable(f.Path))
		}
	}
	if found != nil {
		return "", fmt.Errorf("every node would share %s", strings.Join(found, ", "))
	}
	return "no machine-id, SSH host key or random seed", nil
}

func (v *verifier) noSecrets(ctx context.Context) (string, error) {
	allowed, err := hygiene.Allowed(v.root)
	if err != nil {
		return "", err
	}
	allowed = append(allowed, v.options.AllowSecrets...)
	var found, accepted findings
	err = hygiene.Scan(ctx, v.root, func(p, what string) {
		if finding := filelist.Printable(p) + " holds " + what; allowed.Match(p) {
			accepted.add(finding)
		} else {
			found.add(finding)
		}
	})
	if err == nil && found.count > 0 {
		return "", fmt.Errorf("%w\n  if that is on purpose, name the file with --allow-secret, or in the image's %s", &found, hygiene.AllowedPath)
	}
	if accepted.count > 0 {
		return "only those that are allowed: " + accepted.Error(), err
	}
	return "no private key, password, token or credential", err
}
