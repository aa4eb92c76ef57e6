package disks

import (
	"context"
	"fmt"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	kubeletDir = paths.KubeletDir
	// rootKubelet shows kubelet's directory on the root while another is mounted over it.
	rootKubelet = stagingDir + "/root-kubelet"
	// unfinished ends the name of a copy until it is complete and synced.
	unfinished = ".partial"
)

// movableDir is a directory that can move to another disk, where it has this name.
type movableDir struct{ name, path string }

var movableDirs = []movableDir{
	{manifests.MoveContainerd, "/var/lib/containerd"},
	{manifests.MoveKubelet, kubeletDir},
	{manifests.MovePodLogs, "/var/log/pods"},
}

// kubeletFiles, with the directory pki, are the node's identity. They stay
// on the root, since the token that could replace them may have expired.
var kubeletFiles = []string{"config.yaml", "instance-config.yaml", "kubeadm-flags.env"}

// fill copies to the file system at dir the directories that it does not have. The
// root keeps its own, for when the disk is wiped or gone.
func (m *Manager) fill(ctx context.Context, dir string, moved []movableDir) error {
	for _, f := range moved {
		to := dir + "/" + f.name
		if m.Host.Exists(to) {
			continue
		}
		if err := m.copyDir(ctx, f, to); err != nil {
			return fmt.Errorf("copy %s to %s: %w", f.path, dir, err)
		}
	}
	return nil
}

func (m *Manager) copyDir(ctx context.Context, f movableDir, to string) error {
	if len(m.Host.Names(f.path)) == 0 {
		return m.Host.MkdirAll(to)
	}
	temp := to + unfinished
	if err := m.Host.RemoveAll(temp); err != nil {
		return err
	}
	// With --archive alone, cp silently skips an xattr that it cannot
	// write, and overlayfs then shows the files that a layer deleted.
	err := m.Host.Run(ctx, "cp", "--archive", "--preserve=xattr", "--one-file-system", "--no-target-directory", f.path, temp)
	if err != nil {
		return err
	}
	if f.path == kubeletDir {
		for _, name := range append([]string{"pki"}, kubeletFiles...) {
			if err := m.Host.RemoveAll(temp + "/" + name); err != nil {
				return err
			}
		}
	}
	if err := m.Host.Run(ctx, "sync", "--file-system", temp); err != nil {
		return err
	}
	return m.Host.Run(ctx, "mv", "--no-target-directory", temp, to)
}

// bind puts the copies in the directories' places. The mount at dir is private, so
// a pod's volumes do not show there a second time, which would block unstaging them.
func (m *Manager) bind(ctx context.Context, dir string, moved []movableDir) error {
	for _, f := range moved {
		var err error
		mount := host.Mount{Source: dir + "/" + f.name, Target: f.path, Shared: true}
		if f.path == kubeletDir {
			err = m.bindKubelet(ctx, mount)
		} else {
			err = m.mount(mount)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) bindKubelet(ctx context.Context, moved host.Mount) error {
	if err := m.Host.MkdirAll(kubeletDir); err != nil {
		return err
	}
	for _, mount := range []host.Mount{{Source: kubeletDir, Target: rootKubelet}, moved} {
		if err := m.mount(mount); err != nil {
			return err
		}
	}
	return m.KeepKubeletFiles(ctx)
}

// keepPKI mounts the root's pki in kubelet's directory. "kubeadm reset" unmounts it,
// so a join after that has left newer certificates on the disk.
func (m *Manager) keepPKI(ctx context.Context) error {
	const pki, rootPKI = kubeletDir + "/pki", rootKubelet + "/pki"
	if m.mounted(pki) {
		return nil
	}
	if err := m.Host.MkdirAll(rootPKI); err != nil {
		return err
	}
	if len(m.Host.Names(pki)) > 0 {
		for _, argv := range [][]string{
			{"cp", "--archive", "--no-target-directory", pki, rootPKI},
			{"sync", "--file-system", rootPKI},
		} {
			if err := m.Host.Run(ctx, argv...); err != nil {
				return err
			}
		}
		if err := m.Host.RemoveAll(pki); err != nil {
			return err
		}
	}
	return m.mount(host.Mount{Source: rootPKI, Target: pki})
}

// KeepKubeletFiles keeps kubelet's identity on the root if its directory has moved. Its
// configuration files become links, which kubeadm writes through. A file that has
// replaced its link moves to the root first.
func (m *Manager) KeepKubeletFiles(ctx context.Context) error {
	if !m.mounted(rootKubelet) || !m.mounted(kubeletDir) {
		return nil
	}
	if err := m.keepPKI(ctx); err != nil {
		return err
	}
	for _, file := range kubeletFiles {
		name, kept := kubeletDir+"/"+file, rootKubelet+"/"+file
		here, _ := m.Host.Resolve(name)
		if there, _ := m.Host.Resolve(kept); here != there && m.Host.Exists(name) {
			data, err := m.Host.ReadFile(name)
			if err != nil {
				return err
			}
			if err := m.Host.WriteFile(kept, data, 0o600); err != nil {
				return err
			}
		}
		if err := m.Host.Symlink(kept, name); err != nil {
			return err
		}
	}
	return nil
}
