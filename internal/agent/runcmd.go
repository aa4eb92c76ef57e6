package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/redact"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	runcmdStateFile   = cloudDir + "/runcmd.json"
	runcmdHint        = "read its output with \"journalctl -u nodebake-agent\"; \"systemctl start nodebake-agent\" tries again"
	kubeletKubeconfig = "/etc/kubernetes/kubelet.conf"
	// superAdminKubeconfig is written by "kubeadm init", and never by a join.
	superAdminKubeconfig = "/etc/kubernetes/super-admin.conf"
	// maxRuncmdBoots ends the loop that a reboot before kubeadm would make.
	maxRuncmdBoots = 5
)

// runcmdState is how far runcmd has come. Nobody writes it to be run twice, so a later run must know.
type runcmdState struct {
	// Boots are those in which it was started.
	Boots []string `json:"boots,omitempty"`
	// Fresh says that at first the machine had no etcd data and nothing of kubeadm's, so that "kubeadm reset" loses nothing.
	Fresh bool `json:"fresh,omitempty"`
	// WantsSuccessFile says that the success file decides, as under Cluster API, and not the script's exit status.
	WantsSuccessFile bool `json:"wantsSuccessFile,omitempty"`
	// Joined stands for the success file, which a reboot loses.
	Joined bool `json:"joined,omitempty"`
	// Failed and Done are both false while it runs, and so after a kill.
	Failed bool `json:"failed,omitempty"`
	Done   bool `json:"done,omitempty"`
}

func (a *agent) saveRuncmd(s runcmdState) error {
	if !a.Host.Running() || a.Host.DryRun() {
		return nil
	}
	return a.Host.WriteFile(runcmdStateFile, indentJSON(s), 0o644)
}

// runCloudCommands applies write_files and runs runcmd, or picks up after a run that did not end.
func (a *agent) runCloudCommands(ctx context.Context) error {
	cloud := a.input.cloud
	if len(cloud.RunCmd) == 0 {
		if err := a.writeCloudFiles(ctx); err != nil {
			return err
		}
		return a.startForeignKubelet(ctx)
	}
	var s runcmdState
	if a.Host.Exists(runcmdStateFile) {
		if err := json.Unmarshal([]byte(a.Host.Text(runcmdStateFile)), &s); err != nil {
			return fmt.Errorf("read %s: %w", runcmdStateFile, err)
		}
	}
	sameBoot := slices.Contains(s.Boots, bootID(a.Host))
	s.WantsSuccessFile = s.WantsSuccessFile || cloud.PreparesSuccessFile() || a.Host.Exists(cloudconfig.SuccessDir)
	// Where no reset can follow, files that a script may have copied are no reason to stop: kubeadm refuses them itself.
	begun := a.leftByCommands(kubeadmOnlyFiles) || s.WantsSuccessFile && a.leftByCommands(credentialFiles)
	switch {
	case len(s.Boots) == 0:
		s.Fresh = !a.leftByCommands(kubeadmOnlyFiles) && !a.leftByCommands(credentialFiles) && !a.Host.Exists("/var/lib/etcd/member")
	case s.Done, a.Host.Exists(cloudconfig.SuccessFile), s.WantsSuccessFile && (s.Joined || a.workerJoined()):
		return a.finishRuncmd(ctx, s, sameBoot)
	case !s.WantsSuccessFile && !s.Failed && (!sameBoot || begun):
		// With no success file there is no telling how far it came. It may have rebooted the machine itself.
		a.notice("runcmd did not reach its end, and is not run again. Check what it was to do, or run " + runDir + "/runcmd.")
		s.Done = true
		return a.finishRuncmd(ctx, s, sameBoot)
	case !sameBoot && !s.Failed && len(s.Boots) >= maxRuncmdBoots:
		return fault.New(fault.Command, "runcmd was cut short in %d boots", len(s.Boots)).WithHint("if it reboots the machine, do that after kubeadm")
	case begun:
		if err := a.undoKubeadm(ctx, s, sameBoot); err != nil {
			return err
		}
	}
	// After a reset too, which removes the certificates and static pods among them.
	if err := a.writeCloudFiles(ctx); err != nil {
		return err
	}
	// After the files, which may add a drop-in or a credential provider.
	if err := a.writeDefaultKubeletFlags(); err != nil {
		return err
	}
	// runcmd may have yet to complete containerd's configuration, and its unit keeps trying.
	if err := a.startContainerd(ctx); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		a.Log.Warn("containerd is not running as runcmd begins", "error", err)
	}
	return a.runRuncmd(ctx, s)
}

func (a *agent) runRuncmd(ctx context.Context, s runcmdState) error {
	again := len(s.Boots) > 0
	if id := bootID(a.Host); !slices.Contains(s.Boots, id) {
		s.Boots = append(s.Boots, id)
	}
	s.Failed = false
	if err := a.saveRuncmd(s); err != nil {
		return err
	}
	if !a.Host.Running() || a.Host.DryRun() {
		return a.runCloudScript(ctx, "runcmd", a.input.cloud.RunCmd)
	}
	// A command after kubeadm may reboot the machine, so success is noted as it happens.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var err error
	go func() {
		defer stop()
		err = a.runCloudScript(ctx, "runcmd", a.input.cloud.RunCmd)
	}()
	routed := !a.joiningControlPlane()
	for ended := false; !ended; {
		ended = sleep(running, a.pace.poll) != nil
		// A first member reaches its own API server through the load balancer.
		if !routed && a.Host.Exists(superAdminKubeconfig) {
			routed = a.startRoutes(ctx) == nil
		}
		// A script that the agent cannot read shows what it is up to by making the file's directory.
		wants, joined := a.Host.Exists(cloudconfig.SuccessDir), a.Host.Exists(cloudconfig.SuccessFile)
		if wants && !s.WantsSuccessFile || joined && !s.Joined {
			s.WantsSuccessFile, s.Joined = true, s.Joined || joined
			a.warnUnless(a.saveRuncmd(s))
		}
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case s.Joined && err != nil:
		a.notice("kubeadm succeeded, but after it " + err.Error())
		err = nil
	case !s.Joined && s.WantsSuccessFile:
		if err == nil {
			err = fmt.Errorf("runcmd ended; %s", a.input.lastWords)
		}
		err = fmt.Errorf("kubeadm did not succeed, for %s is missing: %w", cloudconfig.SuccessFile, err)
	}
	s.Done, s.Failed = err == nil, err != nil
	if saveErr := a.saveRuncmd(s); err == nil {
		return saveErr
	}
	f := fault.New(fault.Command, "%w", err).WithHint(runcmdHint)
	// The Node of the try that was undone counts as Ready for a little longer.
	f.Retryable = again && strings.Contains(err.Error(), "already exists in the cluster")
	return f
}

// finishRuncmd does what is left when kubeadm must not run again.
func (a *agent) finishRuncmd(ctx context.Context, s runcmdState, sameBoot bool) error {
	if s.WantsSuccessFile {
		if err := a.Host.WriteFile(cloudconfig.SuccessFile, []byte("success\n"), 0o644); err != nil {
			return err
		}
	}
	if err := a.startForeignKubelet(ctx); err != nil {
		return err
	}
	switch rest, found := a.input.cloud.AfterSuccessFile(); {
	case s.Done || s.Failed || found && rest == "":
	case !found:
		a.notice("runcmd was cut short after kubeadm had succeeded, and is not run again. Check what it was to do after that.")
	case !sameBoot:
		a.notice("The machine restarted after kubeadm had succeeded. The commands after it may not have ended, and are not run again.")
	default:
		if err := a.runCloudScript(ctx, "runcmd-rest", []string{rest}); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			a.notice("kubeadm succeeded, but after it " + err.Error())
		}
	}
	s.Done, s.Failed = true, false
	return a.saveRuncmd(s)
}

// kubeadmJoined reports whether kubeadm has made this machine a node, whoever ran it.
func (a *agent) kubeadmJoined() bool {
	return a.Host.Exists(kubeadmFlagsFile) && a.Host.Exists(kubeletKubeconfig) && a.Host.Exists(kubeletCert)
}

// workerJoined goes by kubelet's certificate, which is the last thing that kubeadm waits for on a worker.
// A member of the control plane has its static pods before then.
func (a *agent) workerJoined() bool {
	role := a.input.cloud.Kubeadm().Role
	return (role == "" || role == manifests.RoleWorker) && !a.isControlPlane() && a.kubeadmJoined()
}

// With any of these files there, kubeadm has come so far that it might refuse to run again.
var (
	kubeadmOnlyFiles = []string{kubeadmFlagsFile, adminKubeconfig, paths.StaticPodDir + "/etcd.yaml"}
	credentialFiles  = []string{caFile, bootstrapKubeconfig, kubeletKubeconfig}
)

// leftByCommands reports whether one of the files exists, and not because of write_files.
func (a *agent) leftByCommands(files []string) bool {
	return slices.ContainsFunc(files, func(name string) bool { return a.Host.Exists(name) && !a.input.cloud.Writes(name) })
}

// undoKubeadm resets a half-made node, unless that might remove something in use:
// after a failure, someone may have finished a control plane by hand. And after a
// reboot a new etcd member is down, so its cluster may have no quorum with which to drop it.
func (a *agent) undoKubeadm(ctx context.Context, s runcmdState, sameBoot bool) error {
	if !s.Fresh || !s.WantsSuccessFile || (s.Failed || !sameBoot) && a.Host.Exists(paths.StaticPodDir+"/etcd.yaml") {
		if err := a.startForeignKubelet(ctx); err != nil {
			return err
		}
		return fault.New(fault.Command, "runcmd did not succeed, and running it again would need a \"kubeadm reset\", which might remove etcd's data or a working node").
			WithHint("run \"kubeadm reset\" or, if the node works, create " + cloudconfig.SuccessFile + "; then run \"systemctl start nodebake-agent\"")
	}
	a.Log.Warn("undoing what an earlier run of kubeadm left")
	if err := a.startContainerd(ctx); err != nil {
		return err
	}
	if err := a.Host.Run(ctx, "kubeadm", "reset", "--force"); err != nil {
		return fault.New(fault.Command, "undo an earlier run of kubeadm: %w", err).WithHint(runcmdHint)
	}
	return nil
}

// runCloudScript runs commands as one script, from a file so that they are in no argument list and keep their standard input.
func (a *agent) runCloudScript(ctx context.Context, name string, commands []string) error {
	script := runDir + "/" + name
	if err := a.Host.WriteFile(script, cloudconfig.Script(commands), 0o600); err != nil {
		return err
	}
	// kubeadm's verdict would be pushed out of sight by the commands after it.
	var verdict []string
	out := &hookOutput{emit: func(line string) string {
		line = redact.All(a.redact(line), nil)
		a.Log.Info(name, "output", line)
		if strings.HasPrefix(line, "error") || strings.HasPrefix(line, "[ERROR ") {
			verdict = append(verdict[max(0, len(verdict)-4):], fmt.Sprintf("%.500s", line))
		}
		return line
	}}
	err := a.Host.Exec(ctx, host.Command{Argv: []string{"/bin/sh", script}, Env: []string{"HOME=/root"}, Stdout: out, Stderr: out})
	if a.input.lastWords = out.end(); len(verdict) > 0 {
		a.input.lastWords = "it said:\n  " + strings.Join(verdict, "\n  ")
	}
	if err != nil {
		return fmt.Errorf("%s failed: %w; %s", name, err, a.input.lastWords)
	}
	return nil
}
