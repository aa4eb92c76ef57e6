package layers

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// identityFiles are the patterns of files that no two machines may share.
func identityFiles() []string {
	return strings.Fields(`/etc/machine-id /var/lib/dbus/machine-id /etc/hostname /etc/ssh/ssh_host_* /var/lib/systemd/random-seed`)
}

func temporaryDirs() []string { return []string{"/tmp", "/var/tmp"} }

func isUnder(p, dir string) bool { return strings.HasPrefix(p, dir+"/") }

// traces are the patterns of files that name one machine, one build or one moment. A key is among them
// only if its program makes another when it is missing; checkGeneratedKeys refuses the rest.
func traces() []string {
	return append(identityFiles(), strings.Fields(`
		/etc/hostid /etc/nvme/hostnqn /etc/nvme/hostid /var/lib/systemd/credential.secret /etc/ssl/*/ssl-cert-snakeoil.*
		/var/lib/dkms/mok.key /var/lib/shim-signed/mok/MOK.priv /var/lib/NetworkManager/secret_key /var/lib/urandom/random-seed
		/etc/passwd- /etc/group- /etc/shadow- /etc/gshadow- /etc/subuid- /etc/subgid- /etc/.resolv.conf.*
		/var/cache/ldconfig/aux-cache /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/lib/ucf/*.[0-9]
		/var/cache/apt/*.bin /var/cache/apt/archives/*.deb /var/lib/apt/lists/*_* /var/lib/apt/lists/auxfiles/* /var/lib/apt/lists/partial/*
		/root/.bash_history /root/.wget-hsts`)...)
}

// seal takes such files, and logs, out of what packages or a script have made.
func seal(b *tree.Builder) error {
	var unwanted []string
	var deletions []tree.Entry
	patterns := traces()
	b.Walk(func(e *tree.Entry) {
		isLog := isUnder(e.Path, "/var/log")
		isTemporary := slices.Contains(temporaryDirs(), path.Dir(e.Path))
		if isLog {
			e.Xattrs = nil // journald's ACLs depend on the host's file system, and are set again at boot
		}
		if e.Type == tree.Deleted {
			deletions = append(deletions, *e)
		} else if isTemporary || isLog && e.Type == tree.File || matchesAny(patterns, e.Path) {
			unwanted = append(unwanted, e.Path)
		}
	})
	for _, p := range unwanted {
		b.Remove(p)
	}
	// A deletion counts even in a folder that was just taken out.
	if err := b.AddAll(deletions...); err != nil {
		return err
	}
	// open-iscsi's package draws a name; this makes each node draw its own.
	const initiator = "/etc/iscsi/initiatorname.iscsi"
	if e := b.Find(initiator); e != nil && e.Type == tree.File {
		return b.Add(tree.NewFile(initiator, 0o600, []byte("GenerateName=yes\n")))
	}
	return nil
}

// sealSystem seals a whole root, and makes way for the files that other layers give.
func sealSystem(b *tree.Builder) error {
	if err := seal(b); err != nil {
		return err
	}
	b.Remove(containerdConfigPath)
	b.Remove("/etc/hosts")
	// This word makes systemd count the first boot as one; an empty file would not.
	return b.AddAll(tree.NewFile("/etc/machine-id", 0o444, []byte("uninitialized\n")), tree.NewSymlink("/var/lib/dbus/machine-id", "/etc/machine-id"))
}

func matchesAny(patterns []string, p string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, p)
		return matched
	})
}

// updateStamps tell systemd that the caches which it would rebuild on the first
// boot are current. Packages keep them so; a file that the recipe adds may not.
func updateStamps(s stack) []tree.Entry {
	for _, l := range s.only("files", "run", "provision") {
		for _, t := range l.trees {
			if slices.ContainsFunc(t.Entries, feedsBootCache) {
				return nil
			}
		}
	}
	return []tree.Entry{tree.NewFile("/etc/.updated", 0o644, nil), tree.NewFile("/var/.updated", 0o644, nil)}
}

func feedsBootCache(e tree.Entry) bool {
	return slices.ContainsFunc([]string{"/sysusers.d/", "/hwdb.d/", "/systemd/catalog/", ".so"}, func(part string) bool {
		return strings.Contains(e.Path, part)
	})
}

// cleanupStep empties the temporary folders, where a recipe stages files for its scripts.
// It comes after the last script, so it also refuses the generated keys that none has removed.
func cleanupStep() step {
	return step{"cleanup", func(ctx context.Context, below stack) (*layer, error) {
		view, err := below.view()
		if err != nil {
			return nil, err
		}
		if err := checkGeneratedKeys(ctx, below, view); err != nil {
			return nil, err
		}
		var deletions []tree.Entry
		for _, dir := range temporaryDirs() {
			for _, e := range view.ReadDir(dir) {
				deletions = append(deletions, tree.Entry{Path: e.Path, Type: tree.Deleted})
			}
		}
		return (&layer{replaces: true, changeable: true}).with(deletions...)
	}}
}
