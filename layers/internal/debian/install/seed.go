package install

import (
	"embed"
	"fmt"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/distro"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layer"
)

//go:embed all:dpkg.d
var seedFiles embed.FS

// seedTree is what is in the root before the first package.
func seedTree(s distro.System) (*tree.Tree, error) {
	c := debian.Placeholder(s)
	status := fmt.Appendf(nil, "Package: %s\nStatus: %s\nMaintainer: nodebake\nArchitecture: %s\nVersion: %s\nProvides: %s\n"+
		"Description: stands in for what this system does without\n\n", c.Package, c.Status, c.Architecture, c.Version, c.Provides)
	entries := append(layer.Embedded(seedFiles),
		tree.NewFile(debian.StatusPath, 0o644, status),
		tree.NewFile(debian.InfoDir+"/format", 0o644, []byte("1\n")),
		tree.NewFile(debian.InfoDir+"/"+c.Package+".list", 0o644, nil),
		tree.NewFile(debian.MD5SumsPath(c.Package), 0o644, nil),
	)
	// sshd's package generates no key where it finds a file.
	for _, kind := range []string{"rsa", "ecdsa", "ed25519"} {
		entries = append(entries, tree.NewFile("/etc/ssh/ssh_host_"+kind+"_key", 0o600, nil))
	}
	return layer.TreeOf(entries...)
}
