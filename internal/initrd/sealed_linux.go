package initrd

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/initrd/gpt"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/manifests"
)

// mountSealed mounts the verified root from device, the state partition, and the writable directories.
func mountSealed(ctx context.Context, s *search, device string, opts options) error {
	_, hashUUID := PartUUIDs(*opts.rootHash)
	hashes, err := s.find(ctx, gpt.FromUUID(hashUUID).String(), opts.wait)
	if err != nil {
		return err
	}
	state, err := s.find(ctx, opts.stateUUID, opts.wait)
	if err != nil {
		return err
	}
	s.modules.request(VerityAlias)
	s.modules.request("fs-overlay")
	verified, err := openVerity(device, hashes, *opts.rootHash)
	if err != nil {
		return fmt.Errorf("set up dm-verity for %s: %w", device, err)
	}
	if err := mount(verified, newRoot, opts.fsType, unix.MS_RDONLY, ""); err != nil {
		return fmt.Errorf("%w\n  If the kernel reports corrupted blocks, the root is not the one that this UKI was built for", err)
	}
	flags, data := mountOptions(opts)
	if err := mount(state, newRoot+sealed.StateMount, opts.fsType, flags&^unix.MS_RDONLY, data); err != nil {
		return err
	}
	return mountWritableDirs()
}

// mountWritableDirs makes the directories that the manifest names writable, backed by the state partition.
func mountWritableDirs() error {
	document, err := os.ReadFile(newRoot + manifests.ManifestPath)
	if err != nil {
		return err
	}
	m, err := manifests.ParseManifest(document)
	if err != nil {
		return err
	}
	if m.Sealed == nil {
		return errors.New("the kernel's command line has a roothash, but the image is not sealed")
	}
	root := sealedRoot{dir: newRoot, onDiscard: logDiscard}
	for _, dir := range m.Sealed.Writable {
		if err := makeWritable(root, dir); err != nil {
			return err
		}
	}
	return nil
}

func logDiscard(p string, saveErr error) {
	if saveErr != nil {
		log(fmt.Sprintf("discarded local change to %q (it could not be saved: %v)", p, saveErr))
		return
	}
	log(fmt.Sprintf("discarded local change to %q (saved in %s)", p, sealed.DiscardedDir))
}

func makeWritable(root sealedRoot, dir string) error {
	upper, work, err := root.prepareOverlay(dir)
	if err != nil {
		return fmt.Errorf("prepare the state partition for %s: %w", dir, err)
	}
	target := root.dir + dir
	baked, err := os.ReadDir(target)
	if err != nil {
		return err
	}
	// An overlay is a poor place for a volume's data, and an empty directory needs none.
	if len(baked) == 0 {
		return mount(upper, target, "", unix.MS_BIND, "")
	}
	// Without these features, a name in upper affects only its own path, and upper may be changed between mounts.
	const plain = "redirect_dir=nofollow,metacopy=off,index=off,xino=off"
	return mount("overlay", target, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,%s", target, upper, work, plain))
}
