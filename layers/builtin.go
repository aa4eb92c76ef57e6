package layers

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/manifests"
)

// builtIn is what an image has without its recipe asking. It is in no digest of a lock, so a release may add to it:
// an older lock then gains just that, or builds without it under --locked. A node must therefore work without
// whatever is added here.
var builtIn = struct {
	packages, mounterPackages []string
	tools                     []tool
}{
	packages: strings.Fields(`
		apt ca-certificates chrony conntrack curl dbus-broker e2fsprogs ethtool iproute2 iptables kmod
		libnss-myhostname mdadm netbase nftables openssh-server procps socat sudo
		systemd systemd-boot-efi systemd-repart systemd-resolved systemd-sysv udev`),
	mounterPackages: []string{"cifs-utils", "mount", "netbase", "nfs-common"},
}

const toolDir = "/usr/local/bin"

// tool is a built-in binary that is downloaded. It goes into toolDir, as part of the layer "kubernetes".
type tool struct {
	name string
	// version is the one that a lock without the tool gains. A lock keeps the one that it has until it is updated.
	version string
	source  func(version, arch string) manifests.Download
	// archive says that the download is an archive with the binary at its top.
	archive bool
}

const toolField = "kubernetes"

func (t tool) download(version, arch string) download {
	return download{name: t.name, version: version, part: "kubernetes", field: toolField, Download: t.source(version, arch)}
}

// pinned returns the download of the version that a lock has.
func (t tool) pinned(l *manifests.Lock, arch string) (download, bool) {
	for _, pin := range l.Downloads {
		if pin.Name != t.name {
			continue
		}
		if d := t.download(pin.Version, arch); d.digest() == pin.Recipe {
			return d, true
		}
	}
	return download{}, false
}

func findTool(d download) (tool, bool) {
	i := slices.IndexFunc(builtIn.tools, func(t tool) bool { return t.name == d.name })
	if i < 0 || d.field != toolField {
		return tool{}, false
	}
	return builtIn.tools[i], true
}

func (b *baker) pinnedTools() (all []download) {
	for _, t := range builtIn.tools {
		if d, ok := t.pinned(b.lock, b.recipe.Base.Arch); ok {
			all = append(all, d)
		}
	}
	return all
}

func (k *locker) lockTools(ctx context.Context) error {
	for _, t := range builtIn.tools {
		d, wasPinned := t.pinned(k.old, k.recipe.Base.Arch)
		if !wasPinned && k.refresh.Frozen {
			k.lacking = append(k.lacking, t.name)
			continue
		}
		asked := k.asked("kubernetes", t.name)
		if !wasPinned || asked {
			d = t.download(t.version, k.recipe.Base.Arch)
		}
		pin, err := k.pinDownload(ctx, d)
		// A mirror that was filled for an older lock does not have it.
		if fetch.WasForbidden(err) && !asked && k.old.Kind != "" {
			k.lacking = append(k.lacking, t.name)
			continue
		}
		if err != nil {
			return err
		}
		k.lock.Downloads = append(k.lock.Downloads, pin)
	}
	return nil
}

// tool returns a tree with a tool's binary.
func (b *baker) tool(ctx context.Context, t tool, d download) (*tree.Tree, bool, error) {
	if !t.archive {
		return b.program(ctx, d, path.Join(toolDir, t.name))
	}
	unpacked, hit, err := b.fromDownload(ctx, d, "unpack", unpack)
	if err != nil {
		return nil, false, err
	}
	i := slices.IndexFunc(unpacked.Entries, func(e tree.Entry) bool { return e.Path == "/"+t.name && e.Type == tree.File })
	if i < 0 {
		return nil, false, b.recipe.Errorf(d.field, "the archive of %s has no file %s", d.label(), t.name)
	}
	binary := unpacked.Entries[i]
	binary.Path, binary.Mode, binary.LinkID = path.Join(toolDir, t.name), 0o755, 0
	only, err := treeOf(binary)
	return only, hit, err
}
