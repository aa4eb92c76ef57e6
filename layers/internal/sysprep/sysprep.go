// Package sysprep removes what identifies one machine, one build or one moment from the files that packages and scripts leave.
package sysprep

import (
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// TempDirs are empty in a finished image.
var TempDirs = []string{"/tmp", "/var/tmp"}

// identity matches the files that no two machines may share.
var identity = strings.Fields(`/etc/machine-id /var/lib/dbus/machine-id /etc/hostname /etc/ssh/ssh_host_* /var/lib/systemd/random-seed`)

// leftovers matches the other files to remove. A key is listed only if its
// software generates a new one when it is missing; the build rejects other generated keys.
var leftovers = strings.Fields(`
	/etc/hostid /etc/nvme/hostnqn /etc/nvme/hostid /var/lib/systemd/credential.secret /etc/ssl/*/ssl-cert-snakeoil.*
	/var/lib/dkms/mok.key /var/lib/shim-signed/mok/MOK.priv /var/lib/NetworkManager/secret_key /var/lib/urandom/random-seed
	/etc/passwd- /etc/group- /etc/shadow- /etc/gshadow- /etc/subuid- /etc/subgid- /etc/.resolv.conf.*
	/var/cache/ldconfig/aux-cache /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/lib/ucf/*.[0-9]
	/var/cache/apt/*.bin /var/cache/apt/archives/*.deb
	/var/lib/apt/lists/*_* /var/lib/apt/lists/auxfiles/* /var/lib/apt/lists/partial/*
	/root/.bash_history /root/.wget-hsts`)

const iscsiInitiator = "/etc/iscsi/initiatorname.iscsi"

// IsIdentity reports whether each machine must generate the file for itself.
func IsIdentity(name string) bool { return MatchesAny(identity, name) }

// IsLeftover reports whether a file is a backup, a cache or the like, which no image keeps.
func IsLeftover(name string) bool { return MatchesAny(leftovers, name) }

// Changes removes such files, logs and temporary files from what a script has changed.
func Changes(b *tree.Builder) error {
	var unwanted []string
	var deletions []tree.Entry
	b.Walk(func(e *tree.Entry) {
		isLog := mtree.IsBelow(e.Path, "/var/log")
		if isLog {
			e.Xattrs = nil // journald's ACLs depend on the host's file system, and are set again at boot
		}
		switch {
		case e.Type == tree.Deleted:
			deletions = append(deletions, *e)
		case isLog && e.Type == tree.File, slices.Contains(TempDirs, path.Dir(e.Path)), IsIdentity(e.Path), IsLeftover(e.Path):
			unwanted = append(unwanted, e.Path)
		}
	})
	for _, name := range unwanted {
		b.Remove(name)
	}
	// A deletion counts even in a directory that was just removed.
	if err := b.AddAll(deletions...); err != nil {
		return err
	}
	// open-iscsi's package generates a name; this makes each node generate its own.
	if e := b.Find(iscsiInitiator); e != nil && e.Type == tree.File {
		return b.Add(tree.NewFile(iscsiInitiator, 0o600, []byte("GenerateName=yes\n")))
	}
	return nil
}

// System is Changes for a whole root file system. It also removes the files that other layers provide.
func System(b *tree.Builder) error {
	if err := Changes(b); err != nil {
		return err
	}
	b.Remove(containerd.ConfigPath)
	b.Remove("/etc/hosts")
	return b.AddAll(
		// With this word systemd treats the first boot as a first boot; with an empty file it would not.
		tree.NewFile("/etc/machine-id", 0o444, []byte("uninitialized\n")),
		tree.NewSymlink("/var/lib/dbus/machine-id", "/etc/machine-id"),
	)
}

// MatchesAny reports whether a name matches one of some patterns of path.Match.
func MatchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}
