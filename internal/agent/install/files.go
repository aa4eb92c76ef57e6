package install

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const filesPart = "files"

// owner is a file's, and the mode that it has once it is theirs. A name, if there is one, counts and its number does not.
type owner struct {
	User, Group string
	UID, GID    int
	Mode        fs.FileMode
}

func (in *installer) installAgent(context.Context) error {
	if in.member == nil || in.member.Name != bundle.AgentMember {
		return fault.New(fault.Bundle, "the bundle has no agent")
	}
	return errors.Join(in.place(paths.Agent), in.advance())
}

// agentHooks make units run commands of the agent. A bundle whose agent has those commands brings them again.
var agentHooks = []string{
	"/usr/lib/systemd/system/containerd.service.d/10-nodebake-config.conf", containerd.DefaultsPath, containerd.MergedLink,
	"/usr/lib/systemd/system/kubelet.service.d/15-nodebake-flags.conf",
}

func (in *installer) removeAgentHooks() error {
	for _, name := range agentHooks {
		if err := in.Host.RemoveAll(name); err != nil {
			return err
		}
	}
	return nil
}

// installFiles writes each file once, because a script may have changed it since.
func (in *installer) installFiles(ctx context.Context) error {
	done := in.isDone(filesPart)
	in.Log.Info("writing files")
	if !done {
		if err := in.removeAgentHooks(); err != nil {
			return err
		}
	}
	err := in.each(bundle.RootMembers, func(rest string) error {
		name := "/" + rest
		in.noteStale(name)
		if again, err := in.stage(name, done); err != nil || done && !again {
			return err
		}
		if name != runtimeConfig || in.member.Typeflag != tar.TypeReg {
			return in.place(name)
		}
		config, err := limit.ReadAll(in.reader)
		if err == nil {
			err = in.setRuntimeConfigAside(config)
		}
		if err != nil {
			return err
		}
		return in.placeFrom(name, bytes.NewReader(config))
	})
	if err == nil && !done {
		err = in.linkPlugins()
	}
	if err == nil {
		in.progress.Boot = in.boot()
		err = in.save()
	}
	if err != nil {
		return err
	}
	return in.markDone(ctx, filesPart)
}

// stage notes what the recipe puts in a temporary folder for its scripts, and says whether a reboot has taken it away.
func (in *installer) stage(name string, done bool) (again bool, err error) {
	for _, dir := range []string{"/tmp/", "/var/tmp/"} {
		rest, ok := strings.CutPrefix(name, dir)
		if !ok {
			continue
		}
		first, _, _ := strings.Cut(rest, "/")
		if dir+first == name {
			// Anyone may write here, so what is there, perhaps a link, is not built upon.
			// A reboot empties /tmp, so after one it is not what the install left either.
			emptied := dir == "/tmp/" && in.progress.Boot != in.boot()
			if in.staged[name] = !done || emptied || !in.Host.Exists(name); in.staged[name] {
				err = in.Host.RemoveAll(name)
			}
		}
		return in.staged[dir+first], err
	}
	return false, nil
}

func (in *installer) boot() string { return in.Host.Text("/proc/sys/kernel/random/boot_id") }

func (in *installer) place(name string) error { return in.placeFrom(name, in.reader) }

// placeFrom writes the current member.
func (in *installer) placeFrom(name string, content io.Reader) error {
	h := in.member
	if h.Typeflag == tar.TypeLink {
		return in.Host.Link("/"+strings.TrimPrefix(h.Linkname, bundle.RootMembers), name)
	}
	e := host.Entry{
		Mode: h.FileInfo().Mode(), ModTime: h.ModTime, Content: content, Target: h.Linkname,
		Major: uint32(h.Devmajor), Minor: uint32(h.Devminor), Xattrs: map[string]string{},
	}
	if e.Mode.IsDir() && in.Host.Exists(name) {
		return in.Host.Place(name, e) // which only checks that it is a folder
	}
	for key, value := range h.PAXRecords {
		if attribute, ok := strings.CutPrefix(key, bundle.XattrPrefix); ok {
			e.Xattrs[attribute] = value
		}
	}
	o := owner{User: h.Uname, Group: h.Gname, UID: h.Uid, GID: h.Gid, Mode: e.Mode}
	var unknown error
	if e.UID, e.GID, unknown = in.lookUp(o); unknown != nil && h.Typeflag != tar.TypeSymlink {
		// A script may yet add them. A run after a kill would take the folder for the machine's own.
		in.progress.Owners[name], e.Mode = o, e.Mode&^(fs.ModeSetuid|fs.ModeSetgid)
		if e.Mode.IsDir() {
			if err := in.save(); err != nil {
				return err
			}
		}
	}
	return in.Host.Place(name, e)
}

func (in *installer) lookUp(o owner) (uid, gid int, err error) {
	find := func(kind, file, name string, id int) (int, error) {
		if name == "" {
			return id, nil
		}
		for line := range strings.Lines("root::0:\n" + in.Host.Text(file)) {
			if f := strings.Split(strings.TrimSpace(line), ":"); len(f) > 2 && f[0] == name {
				return strconv.Atoi(f[2])
			}
		}
		return 0, fmt.Errorf("this machine has no %s %q", kind, name)
	}
	uid, userErr := find("user", "/etc/passwd", o.User, o.UID)
	gid, groupErr := find("group", "/etc/group", o.Group, o.GID)
	return uid, gid, cmp.Or(userErr, groupErr)
}

// noteStale knows the files that a boot would act on and a running machine does not.
func (in *installer) noteStale(name string) {
	for part, command := range map[string]string{"/sysusers.d/": "systemd-sysusers", "/tmpfiles.d/": "systemd-tmpfiles --create", ".so": "ldconfig"} {
		if strings.Contains(name, part) && !strings.HasPrefix(name, paths.MounterRoot) && !slices.Contains(in.stale, command) {
			in.stale = append(in.stale, command)
		}
	}
}

// settleFiles follows the scripts.
func (in *installer) settleFiles(ctx context.Context) error {
	// In this order users come before the folders that name them.
	for _, command := range slices.Sorted(slices.Values(in.stale)) {
		if err := in.Host.Run(ctx, strings.Fields(command)...); err != nil {
			in.Log.Warn("some of the recipe's files may take effect only on the next boot", "error", err)
		}
	}
	for name := range in.staged {
		if err := in.Host.RemoveAll(name); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(in.progress.Owners)) {
		if !in.Host.Exists(name) {
			continue
		}
		o := in.progress.Owners[name]
		uid, gid, err := in.lookUp(o)
		if err != nil {
			return fault.New(fault.Install, "%s: %w", name, err).WithHint("add it with a package or a run script, or give its number")
		}
		if err := in.Host.SetOwner(name, uid, gid, o.Mode); err != nil {
			return err
		}
	}
	return nil
}

// runScripts runs a script again only if it has not yet succeeded.
func (in *installer) runScripts(ctx context.Context) error {
	const file = workDir + "/script"
	for i, script := range in.index.Run {
		name := fmt.Sprintf("run[%d]", i)
		if in.isDone(name) {
			continue
		}
		in.Log.Info("running a script", "script", name)
		if err := in.Host.WriteFile(file, []byte(script), 0o600); err != nil {
			return err
		}
		env := append(packageEnv(), "KERNEL_VERSION="+in.kernel(), "HOME=/root")
		if err := in.Exec(ctx, name, host.Command{Argv: append(host.Interpreter(script), file), Env: env, Dir: "/"}); err != nil {
			return fault.New(fault.Install, "%w", err).WithHint("its script is " + file + "; the next install starts with it")
		}
		if err := in.markDone(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
