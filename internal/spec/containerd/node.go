package containerd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// Node is the files of a running node.
type Node interface {
	FS
	WriteFile(name string, data []byte, mode fs.FileMode) error
	Symlink(target, name string) error
	RemoveAll(name string) error
}

// RunFunc runs a command on the node and returns its output.
type RunFunc func(ctx context.Context, argv ...string) (string, error)

// rendering is the result of merging a node's fragments.
type rendering struct {
	fragments []Fragment
	merged    []byte
	// changed reports whether MergedPath holds something else.
	changed bool
	hosts   map[string][]byte
}

// Check returns what Apply would fail with, and changes nothing.
func Check(ctx context.Context, node Node, run RunFunc) error {
	_, err := render(ctx, node, run)
	return err
}

// Apply writes MergedPath, MergedLink and what the settings add to HostsDir. It returns the files that it merged.
func Apply(ctx context.Context, node Node, run RunFunc) (sources []string, err error) {
	r, err := render(ctx, node, run)
	if err != nil {
		return nil, err
	}
	for _, f := range r.fragments {
		sources = append(sources, f.Name)
	}
	for name, text := range r.hosts {
		if err := WriteHosts(node, name, text); err != nil {
			return nil, err
		}
	}
	// Only what has changed is written, since containerd must also start on a full disk.
	if r.changed {
		if err := node.WriteFile(MergedPath, r.merged, 0o600); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(sources, func(name string) bool { return name != DefaultsPath && name != ConfigPath }) {
		return sources, node.RemoveAll(MergedLink)
	}
	if linked, _ := node.ReadFile(MergedLink); bytes.Equal(linked, r.merged) {
		return sources, nil
	}
	return sources, node.Symlink("../"+path.Base(MergedPath), MergedLink)
}

func render(ctx context.Context, node Node, run RunFunc) (r rendering, err error) {
	if r.fragments, err = Read(node); err != nil {
		return r, err
	}
	config := Merge(r.fragments...)
	if r.merged, err = config.Render(node); err != nil {
		return r, err
	}
	if r.hosts, err = config.HostsFiles(node); err != nil {
		return r, err
	}
	old, _ := node.ReadFile(MergedPath)
	r.changed = !bytes.Equal(old, r.merged)
	if !r.changed || len(r.fragments) == 0 {
		return r, nil
	}
	// A boot with only the baked settings does not wait for containerd to read them twice.
	if baked, _ := Merge(r.fragments[0]).Render(node); bytes.Equal(baked, r.merged) {
		return r, nil
	}
	return r, Blame(r.fragments, func(c *Config) error { return decode(ctx, node, run, c) })
}

// commandAndPosition is the part of containerd's message that is about the temporary file.
var commandAndPosition = lazyregexp.New(`^.* containerd: |\(\d+, \d+\): `)

// decode has containerd read the settings, which finds values of the wrong type.
func decode(ctx context.Context, node Node, run RunFunc, c *Config) error {
	data, err := c.Render(node)
	if err != nil {
		return err
	}
	file := fmt.Sprintf("/run/nodebake/containerd-%d.toml", os.Getpid())
	if err := node.WriteFile(file, data, 0o600); err != nil {
		return err
	}
	_, err = run(ctx, "containerd", "--config", file, "config", "dump")
	if err != nil {
		err = fmt.Errorf("containerd refuses it: %s", commandAndPosition.ReplaceAllString(err.Error(), ""))
	}
	return errors.Join(err, node.RemoveAll(file))
}

// WriteHosts writes a hosts.toml, or removes it if text is empty. Only root reads
// one that sets headers, since they can hold passwords.
func WriteHosts(node Node, name string, text []byte) error {
	if len(text) > 0 {
		mode := fs.FileMode(0o644)
		if settings, _ := parseTOML(text); settings["header"] != nil || len(match(settings, nil, key{"host", "*", "header"})) > 0 {
			mode = 0o600
		}
		return node.WriteFile(name, text, mode)
	}
	// An empty directory would still keep the registry from using _default.
	if dir := path.Dir(name); len(node.Names(dir)) == 1 {
		return node.RemoveAll(dir)
	}
	return node.RemoveAll(name)
}
