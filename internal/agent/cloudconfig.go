package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	cloudDir = paths.StateDir + "/cloud-config"
	// kubeadmFlagsFile is written by kubeadm just before it starts kubelet.
	kubeadmFlagsFile = kubeletDir + "/kubeadm-flags.env"
)

// runBootCommands runs bootcmd once in each boot. As with cloud-init, its failure stops nothing.
func (a *agent) runBootCommands(ctx context.Context) error {
	const done = runDir + "/bootcmd.done"
	if a.input.cloud == nil || len(a.input.cloud.BootCmd) == 0 || a.Host.Exists(done) {
		return nil
	}
	if err := a.runCloudScript(ctx, "bootcmd", a.input.cloud.BootCmd); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		a.notice(err.Error())
	}
	if !a.Host.Running() {
		return nil
	}
	return a.Host.WriteFile(done, nil, 0o644)
}

// applyCloudConfig does for a node without a node config what the steps from files to join do for others.
func (a *agent) applyCloudConfig(ctx context.Context) error {
	if a.input.kubeEnv != nil {
		return a.applyKubeEnv(ctx)
	}
	if name := a.input.cloud.Kubeadm().NodeName; name != "" {
		a.identity.Node = strings.ToLower(name)
		a.status.Node = a.identity.Node
	}
	// Any cloud-config may lead to kubeadm: through a script, a unit, or someone who logs in.
	after := dropin.AfterAgent()
	if err := a.Host.WriteFile(after.Path, []byte(after.Text), 0o644); err != nil {
		return err
	}
	return a.runCloudCommands(ctx)
}

// startForeignKubelet is the kubelet step of a node without a node config.
func (a *agent) startForeignKubelet(ctx context.Context) error {
	if a.input.kubeEnv != nil {
		return a.startKubeEnvKubelet(ctx)
	}
	// Before kubeadm has run, and after "kubeadm reset", there is nothing to start.
	if err := a.writeDefaultKubeletFlags(); err != nil || !a.Host.Exists(kubeletConfigFile) {
		return err
	}
	return a.tellKubelet(ctx, "start")
}

func (a *agent) tellKubelet(ctx context.Context, verb string) error {
	if err := a.Host.Run(ctx, "systemctl", verb, "kubelet.service"); err != nil {
		return fault.Retryable(fault.Kubelet, "kubelet did not start: %w", err).WithHint(kubeletLogHint)
	}
	return nil
}

// writeCloudFiles applies write_files. Each file gets its whole content at once, so repeating it appends nothing twice.
func (a *agent) writeCloudFiles(ctx context.Context) error {
	var order []string
	final := map[string]cloudconfig.File{}
	for _, f := range a.input.cloud.Files {
		// cloud-init writes through a link.
		name, err := a.Host.Resolve(f.Path)
		earlier, seen := final[name]
		if !seen {
			order = append(order, name)
		}
		if err == nil && f.Append && !seen {
			earlier.Content, err = a.contentBeforeAppending(name)
		}
		if err != nil {
			return fmt.Errorf("write_files: %s: %w", f.Path, err)
		}
		if f.Append {
			f.Content = slices.Concat(earlier.Content, f.Content)
		}
		final[name] = f
	}
	for _, name := range order {
		if err := a.writeCloudFile(name, final[name]); err != nil {
			return fmt.Errorf("write_files: %s: %w", name, err)
		}
	}
	if slices.ContainsFunc(order, isUnitFile) {
		if err := a.reloadUnits(ctx); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(order, isContainerdFile) {
		return nil
	}
	// Where there is runcmd, it is started just before that.
	if err := a.stopContainerd(ctx); err != nil || len(a.input.cloud.RunCmd) > 0 {
		return err
	}
	return a.startContainerd(ctx)
}

// contentBeforeAppending keeps a copy of a file as the first run found it, and returns that.
func (a *agent) contentBeforeAppending(name string) ([]byte, error) {
	kept := fmt.Sprintf("%s/before-%.8x", cloudDir, sha256.Sum256([]byte(name)))
	if a.Host.Exists(kept) {
		return a.Host.ReadFile(kept)
	}
	data, err := a.Host.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return data, a.Host.WriteFile(kept, data, 0o600)
}

func (a *agent) writeCloudFile(name string, f cloudconfig.File) error {
	if f.Owner == "" {
		return a.Host.WriteFile(name, f.Content, fileMode(f.Mode))
	}
	user, group, _ := strings.Cut(f.Owner, ":")
	uid, userErr := a.ownerID("/etc/passwd", user)
	gid, groupErr := a.ownerID("/etc/group", group)
	if err := errors.Join(userErr, groupErr); err != nil {
		if a.Host.Running() && !a.Host.DryRun() {
			return fault.New(fault.Account, "its owner: %w", err).WithHint("add the account to the cloud-config's users, or give a number")
		}
		a.Log.Warn("a file stays root's, since this kind of run makes no accounts", "path", name, "error", err)
	}
	// The mode comes after the owner, so that the file is never setuid root by mistake.
	if err := a.Host.WriteFile(name, f.Content, 0o600); err != nil {
		return err
	}
	return a.Host.SetOwner(name, uid, gid, fileMode(f.Mode))
}

// ownerID looks a user or group up in its file. No name means root.
func (a *agent) ownerID(file, name string) (int, error) {
	if id, err := strconv.Atoi(name); err == nil || name == "" || name == "root" {
		return id, nil
	}
	for line := range strings.Lines(a.Host.Text(file)) {
		if f := strings.Split(line, ":"); len(f) > 3 && f[0] == name {
			return strconv.Atoi(f[2])
		}
	}
	return 0, fmt.Errorf("%.40q is not in %s", name, file)
}
