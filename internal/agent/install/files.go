package install

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const filesPart = "files"

// agentHooks make units run commands of the agent. They are removed first, since the
// new agent may lack those commands. A bundle with an agent that has them brings the files back.
var agentHooks = []string{
	"/usr/lib/systemd/system/containerd.service.d/10-nodebake-config.conf", containerd.DefaultsPath, containerd.MergedLink,
	"/usr/lib/systemd/system/kubelet.service.d/15-nodebake-flags.conf",
}

// triggers are the commands that apply files which a running machine would otherwise
// ignore until its next boot. Users come before the directories that they own.
var triggers = []struct{ pathContains, command string }{
	{".so", "ldconfig"},
	{"/sysusers.d/", "systemd-sysusers"},
	{"/tmpfiles.d/", "systemd-tmpfiles --create"},
}

// extractor writes an archive's members to the machine.
type extractor struct {
	host     *host.Host
	archive  *archive
	progress *progress
	log      *slog.Logger
	// temporary has the bundle's top-level entries in /tmp and /var/tmp, and whether this run writes them.
	temporary map[string]bool
	// triggered has the commands among triggers that must run.
	triggered map[string]bool
}

func newExtractor(h *host.Host, a *archive, p *progress, log *slog.Logger) *extractor {
	return &extractor{host: h, archive: a, progress: p, log: log, temporary: map[string]bool{}, triggered: map[string]bool{}}
}

func (x *extractor) extractAgent() error {
	if member := x.archive.member; member == nil || member.Name != bundle.AgentMember {
		return fault.New(fault.Bundle, "the bundle has no agent")
	}
	if err := x.write(paths.Agent, x.archive); err != nil {
		return err
	}
	return x.archive.advance()
}

// extractUnder writes the members with a prefix below dir, and returns their paths.
func (x *extractor) extractUnder(prefix, dir string) ([]string, error) {
	var names []string
	err := x.archive.each(prefix, func(rest string) error {
		name := path.Join(dir, rest)
		names = append(names, name)
		return x.write(name, x.archive)
	})
	return names, err
}

// extractRoot writes the recipe's files. A resumed install does not write them again, since
// a script may have changed them, except for temporary files that have been lost.
func (x *extractor) extractRoot(ctx context.Context) error {
	resumed := x.progress.isDone(filesPart)
	x.log.Info("writing files")
	if !resumed {
		if err := x.host.RemoveEach(agentHooks...); err != nil {
			return err
		}
	}
	err := x.archive.each(bundle.RootMembers, func(rest string) error { return x.extractRootMember("/"+rest, resumed) })
	if err != nil {
		return err
	}
	if !resumed {
		if err := linkCNIPlugins(x.host, x.archive.Index.Manifest); err != nil {
			return err
		}
	}
	x.progress.Boot = x.host.BootID()
	if err := x.progress.save(); err != nil {
		return err
	}
	return x.progress.markDone(ctx, filesPart)
}

func (x *extractor) extractRootMember(name string, resumed bool) error {
	for _, t := range triggers {
		if strings.Contains(name, t.pathContains) && !strings.HasPrefix(name, paths.MounterRoot) {
			x.triggered[t.command] = true
		}
	}
	top := temporaryEntry(name)
	if top == name {
		if err := x.prepareTemporary(name, resumed); err != nil {
			return err
		}
	}
	if resumed && !x.temporary[top] {
		return nil
	}
	if name != containerd.ConfigPath || x.archive.member.Typeflag != tar.TypeReg {
		return x.write(name, x.archive)
	}
	config, err := limit.ReadAll(x.archive)
	if err != nil {
		return err
	}
	if err := backUpContainerdConfig(x.host, config); err != nil {
		return err
	}
	return x.write(name, bytes.NewReader(config))
}

// temporaryEntry returns the entry directly in /tmp or /var/tmp that name is or is in, or "".
// A recipe puts files there for its scripts.
func temporaryEntry(name string) string {
	for _, dir := range []string{"/tmp/", "/var/tmp/"} {
		if rest, ok := strings.CutPrefix(name, dir); ok {
			first, _, _ := strings.Cut(rest, "/")
			return dir + first
		}
	}
	return ""
}

// prepareTemporary decides whether this run writes a temporary entry. If so it removes what is there,
// since anyone can write to these directories and may have left a link.
func (x *extractor) prepareTemporary(name string, resumed bool) error {
	// A reboot empties /tmp, so what is there afterwards is not from the install.
	emptied := strings.HasPrefix(name, "/tmp/") && x.progress.Boot != x.host.BootID()
	x.temporary[name] = !resumed || emptied || !x.host.Exists(name)
	if !x.temporary[name] {
		return nil
	}
	return x.host.RemoveAll(name)
}

// write puts the current member at name.
func (x *extractor) write(name string, content io.Reader) error {
	member := x.archive.member
	if member.Typeflag == tar.TypeLink {
		return x.host.Link("/"+strings.TrimPrefix(member.Linkname, bundle.RootMembers), name)
	}
	e := host.Entry{
		Mode: member.FileInfo().Mode(), ModTime: member.ModTime, Content: content, Target: member.Linkname,
		Major: uint32(member.Devmajor), Minor: uint32(member.Devminor), Xattrs: map[string]string{},
	}
	if e.Mode.IsDir() && x.host.Exists(name) {
		return x.host.Place(name, e) // this only checks that it is a directory
	}
	for key, value := range member.PAXRecords {
		if attribute, ok := strings.CutPrefix(key, bundle.XattrPrefix); ok {
			e.Xattrs[attribute] = value
		}
	}
	o := owner{User: member.Uname, Group: member.Gname, UID: member.Uid, GID: member.Gid, Mode: e.Mode}
	uid, gid, unknownOwner := o.resolve(x.host)
	e.UID, e.GID = uid, gid
	if unknownOwner == nil || member.Typeflag == tar.TypeSymlink {
		return x.host.Place(name, e)
	}
	// A script may still add the owner, so finish sets it.
	x.progress.Owners[name] = o
	e.Mode &^= fs.ModeSetuid | fs.ModeSetgid
	if e.Mode.IsDir() {
		// Save now: a resumed install would take the directory for one that the machine already had.
		if err := x.progress.save(); err != nil {
			return err
		}
	}
	return x.host.Place(name, e)
}

// finish does what must follow the scripts: it runs the triggers, removes the temporary files and sets the remaining owners.
func (x *extractor) finish(ctx context.Context) error {
	for _, t := range triggers {
		if !x.triggered[t.command] {
			continue
		}
		if err := x.host.Run(ctx, strings.Fields(t.command)...); err != nil {
			x.log.Warn("some of the recipe's files may take effect only on the next boot", "error", err)
		}
	}
	if err := x.host.RemoveEach(slices.Collect(maps.Keys(x.temporary))...); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(x.progress.Owners)) {
		if !x.host.Exists(name) {
			continue
		}
		o := x.progress.Owners[name]
		uid, gid, err := o.resolve(x.host)
		if err != nil {
			return fault.New(fault.Install, "%s: %w", name, err).WithHint("add it with a package or a run script, or give its number")
		}
		if err := x.host.SetOwner(name, uid, gid, o.Mode); err != nil {
			return err
		}
	}
	return nil
}
