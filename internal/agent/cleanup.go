package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/drift"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// cleanupPlan is there from when the clean-up is decided until it is done.
	cleanupPlan = paths.StateDir + "/cleanup.json"
	// cleanupStarted says that it has been decided, so that it happens once.
	cleanupStarted = paths.StateDir + "/cleanup.started"
)

// cleanup is what this node does not need of its image.
type cleanup struct {
	Paths    []string `json:"paths,omitempty"`
	Packages []string `json:"packages,omitempty"`
	// Masks become links to /dev/null, which switch off the settings of the same name under /usr/lib.
	Masks []string `json:"masks,omitempty"`
	// Images are names in containerd's store.
	Images []string `json:"images,omitempty"`
}

// startCleanup leaves the work to a unit that runs at idle priority, and again on each boot until it is done.
func (a *agent) startCleanup(ctx context.Context) error {
	// A standalone node is there to try an image, all of it.
	if a.standalone() || a.Host.Exists(cleanupStarted) {
		return nil
	}
	// Until a cloud-config's machine is a node, it is open what it will need. Each boot looks again.
	if a.input.cloud != nil && !a.kubeadmJoined() {
		return nil
	}
	plan := a.planCleanup()
	if a.manifest.Sealed != nil {
		plan = a.fitToSealed(plan)
	}
	if len(plan.Paths)+len(plan.Packages)+len(plan.Masks)+len(plan.Images) == 0 {
		return nil
	}
	if err := a.Host.WriteFile(cleanupPlan, indentJSON(plan), 0o644); err != nil {
		return err
	}
	// The node works without it, so a failure here is no failure to provision.
	if err := a.Host.Run(ctx, "systemctl", "start", "--no-block", "nodebake-cleanup.service"); err != nil {
		a.Log.Warn("the clean-up did not start; it will on the next boot", "error", err)
	}
	return a.Host.WriteFile(cleanupStarted, nil, 0o644)
}

func (a *agent) planCleanup() (plan cleanup) {
	version := a.versionInUse()
	needs := []string{manifests.NeededByKubernetes + version}
	if a.isControlPlane() {
		needs = append(needs, manifests.NeededByControlPlane+version)
	}
	for _, other := range a.manifest.Kubernetes {
		if other != version {
			plan.Paths = append(plan.Paths, paths.KubernetesDir+"/"+other)
		}
	}
	var kept []string
	for _, f := range a.features.on {
		needs, kept = append(needs, manifests.NeededByFeature+f.Name), append(kept, f.Packages...)
	}
	for _, f := range a.features.off {
		for _, file := range f.Files {
			if !a.writesFile(file) {
				plan.Paths = append(plan.Paths, file)
			}
		}
		for _, p := range f.Packages {
			if !slices.Contains(kept, p) && !slices.Contains(plan.Packages, p) {
				plan.Packages = append(plan.Packages, p)
			}
		}
	}
	plan.Images = unneededImages(a.manifest.Images, needs)
	return plan
}

// versionInUse follows the link, which a script or a hook may have moved since the agent chose a version.
func (a *agent) versionInUse() string {
	dir, err := a.Host.Resolve(paths.KubernetesLink)
	if version := path.Base(dir); err == nil && slices.Contains(a.manifest.Kubernetes, version) {
		return version
	}
	return a.identity.Kubernetes
}

// writesFile reports whether the user data puts a file of its own at name.
func (a *agent) writesFile(name string) bool {
	return a.input.cloud != nil && a.input.cloud.Writes(name) ||
		a.config != nil && slices.ContainsFunc(a.config.Files, func(own manifests.NodeFile) bool { return own.Path == name })
}

// isControlPlane also knows a node that a cloud-config made one.
func (a *agent) isControlPlane() bool {
	return a.controlPlane() || a.Host.Exists(paths.StaticPodDir+"/kube-apiserver.yaml")
}

// unneededImages returns every name of the images that nothing in needs wants, but no name that a wanted image shares.
func unneededImages(images []manifests.CachedImage, needs []string) []string {
	var unneeded, kept []string
	for _, image := range images {
		if len(image.NeededBy) == 0 || slices.ContainsFunc(image.NeededBy, func(by string) bool { return slices.Contains(needs, by) }) {
			kept = append(kept, image.Names()...)
		} else {
			unneeded = append(unneeded, image.Names()...)
		}
	}
	slices.Sort(unneeded)
	return slices.DeleteFunc(slices.Compact(unneeded), func(name string) bool { return slices.Contains(kept, name) })
}

// CleanupPending reports whether the clean-up has work left.
func CleanupPending(h *host.Host) bool { return h.Exists(cleanupPlan) }

// Cleanup removes what provisioning found that this node does not need. It can be cut short and run again.
func Cleanup(ctx context.Context, h *host.Host) error {
	if !h.Exists(cleanupPlan) {
		return nil
	}
	var plan cleanup
	if err := json.Unmarshal([]byte(h.Text(cleanupPlan)), &plan); err != nil {
		return fmt.Errorf("read %s: %w", cleanupPlan, err)
	}
	for _, p := range plan.Paths {
		if err := h.RemoveAll(p); err != nil {
			return err
		}
	}
	for _, p := range plan.Masks {
		if err := h.Symlink("/dev/null", p); err != nil {
			return err
		}
	}
	if len(plan.Images) > 0 {
		if err := h.Run(ctx, append([]string{"ctr", "--namespace", "k8s.io", "images", "delete"}, plan.Images...)...); err != nil {
			return err
		}
	}
	if len(plan.Packages) > 0 {
		// dpkg refuses to remove one that has come to be needed since, as by a package that a hook installed.
		if err := h.Run(ctx, append([]string{"dpkg", "--purge"}, plan.Packages...)...); err != nil {
			return err
		}
	}
	// The clean-up is the last of provisioning.
	if !h.DryRun() {
		if err := drift.Record(ctx, h); err != nil {
			return fmt.Errorf("record what provisioning has changed: %w", err)
		}
	}
	return h.RemoveAll(cleanupPlan)
}
