package boottest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
	"github.com/nodebake/nodebake/manifests"
)

type check struct {
	name string
	run  func(context.Context) (detail string, err error)
	// units are the systemd units to show logs of if the check fails.
	units []string
}

func (g *guest) checks() []check {
	return []check{
		{"boots", g.boots, []string{"init.scope"}},
		{"root grown", g.rootGrown, []string{"systemd-repart.service", "systemd-growfs-root.service"}},
		{"agent succeeded", g.agentSucceeded, []string{"nodebake-agent.service", "containerd.service", "kubelet.service"}},
		{"images cached", g.imagesCached, []string{"containerd.service"}},
		{"kubelet healthy", g.kubeletHealthy, []string{"kubelet.service"}},
		{"pod runs", g.podRuns, []string{"containerd.service", "kubelet.service"}},
		{"no failed units", g.noFailedUnits, nil},
		{"no drift", g.noDrift, []string{"nodebake-cleanup.service"}},
	}
}

const listFailedUnits = `systemctl list-units --failed --plain --no-legend | cut -d' ' -f1`

func (g *guest) boots(ctx context.Context) (string, error) {
	const script = `if systemctl --quiet is-active multi-user.target; then echo "up $(uname -r)"
		else systemctl list-jobs --no-legend | sed -n /running/p; fi`
	detail, err := g.await(ctx, script, func(out string) (string, error) {
		kernel, up := strings.CutPrefix(out, "up ")
		if !up {
			return "", pendingf("multi-user.target waits for: %s", strings.Join(strings.Fields(out), " "))
		}
		if kernel != g.manifest.Kernel {
			return "", fmt.Errorf("the kernel is %s, but the manifest says %s", kernel, g.manifest.Kernel)
		}
		return "Linux " + kernel + " under UEFI", nil
	})
	if err != nil || !g.secureBoot {
		return fmt.Sprintf("%s (%s)", detail, g.accelerator), err
	}
	// The variable's value follows four bytes of attributes.
	return g.await(ctx, "od -An -j4 -tu1 /sys/firmware/efi/efivars/SecureBoot-* || true", func(out string) (string, error) {
		if value := strings.TrimSpace(out); value != "1" {
			return "", fmt.Errorf("this host's firmware has not switched Secure Boot on: %s", value)
		}
		return fmt.Sprintf("%s with Secure Boot (%s)", detail, g.accelerator), nil
	})
}

func (g *guest) rootGrown(ctx context.Context) (string, error) {
	// In a sealed image, /var is the partition that grows.
	const script = `cd "/sys/dev/block/$(stat -c %Hd:%Ld /var)"; echo "$(<start) $(<size) $(stat -f -c '%b %S' /var)"`
	return g.await(ctx, script, func(out string) (string, error) { return evaluateRoot(out, g.diskSize) })
}

// evaluateRoot takes the root partition's start and size in sectors, and its file system's blocks and their size.
func evaluateRoot(out string, diskSize int64) (string, error) {
	const (
		sysfsSector = 512
		slack       = 2 << 20 // for the backup GPT and alignment
		gib         = float64(1 << 30)
	)
	var start, sectors, blocks, blockSize int64
	if _, err := fmt.Sscan(out, &start, &sectors, &blocks, &blockSize); err != nil {
		return "", fmt.Errorf("cannot parse the root's size: %s", out)
	}
	partition, usable := sectors*sysfsSector, blocks*blockSize
	if unused := diskSize - start*sysfsSector - partition; unused > slack {
		return "", fmt.Errorf("the root partition leaves %.1f GiB of the disk unused", float64(unused)/gib)
	}
	// The journal and the inode tables take a few percent.
	if usable < partition/10*9 {
		return "", fmt.Errorf("the root file system has %.1f GiB of its partition's %.1f", float64(usable)/gib, float64(partition)/gib)
	}
	return fmt.Sprintf("%.1f GiB on a disk of %.1f GiB", float64(usable)/gib, float64(diskSize)/gib), nil
}

func (g *guest) agentSucceeded(ctx context.Context) (string, error) {
	// The unit's state is read first: once it has ended, the status is final.
	const script = `systemctl is-active nodebake-agent.service || true; cat ` + paths.Status + ` 2>/dev/null || true`
	detail, err := g.await(ctx, script, func(out string) (string, error) {
		detail, err := evaluateAgent(out)
		if state, isPending := errors.AsType[pending](err); isPending && state.retried {
			return "", cmp.Or(g.unstartableUnit(ctx), err)
		}
		return detail, err
	})
	if err != nil {
		return "", err
	}
	return g.await(ctx, "test -e "+paths.ProvisionComplete+" || echo missing", func(out string) (string, error) {
		if out != "" {
			return "", fmt.Errorf("the agent reports success, but wrote no %s", paths.ProvisionComplete)
		}
		return detail, nil
	})
}

// unstartableUnit reports a daemon that systemd will never start, however often the agent retries.
func (g *guest) unstartableUnit(ctx context.Context) error {
	units := []string{"containerd.service", "kubelet.service"}
	r, err := g.Run(ctx, "systemctl show --value --property=LoadState "+strings.Join(units, " "))
	states := strings.Fields(r.Output)
	if err != nil || r.ExitCode != 0 || len(states) != len(units) {
		return nil //nolint:nilerr // the next poll asks again
	}
	for i, state := range states {
		if state == "masked" || state == "not-found" || state == "bad-setting" {
			return fmt.Errorf("%s cannot start: it is %s", units[i], state)
		}
	}
	return nil
}

// evaluateAgent takes the state of the agent's unit on one line, and then its status.
func evaluateAgent(out string) (string, error) {
	unit, document, _ := strings.Cut(out, "\n")
	ended := unit == "inactive" || unit == "failed"
	s, err := status.Parse([]byte(document))
	switch {
	case err != nil && ended:
		return "", fmt.Errorf("nodebake-agent.service is %s and has left no status", unit)
	case err != nil:
		return "", pendingf("the agent has written no status")
	case s.State == status.Succeeded:
		return fmt.Sprintf("%d steps in %.1fs", len(s.Steps), s.Seconds), nil
	case s.Failure != nil && s.State == status.Failed:
		return "", s.Failure
	case ended:
		return "", fmt.Errorf("nodebake-agent.service is %s, and its state is %q. %s", unit, s.State, s.Message)
	case s.Failure != nil:
		return "", retryingf("%s", s.Failure.Retrying())
	case len(s.Steps) > 0:
		return "", pendingf("the agent is at step %s", s.Steps[len(s.Steps)-1].Name)
	}
	return "", pendingf("the agent has begun no step")
}

func (g *guest) imagesCached(ctx context.Context) (string, error) {
	return g.await(ctx, "ctr --namespace k8s.io images list", func(listing string) (string, error) {
		return evaluateImages(listing, g.manifest.Images)
	})
}

func evaluateImages(listing string, images []manifests.CachedImage) (string, error) {
	const ref, digest = 0, 2 // columns
	digests := map[string]string{}
	for line := range strings.Lines(listing) {
		if f := strings.Fields(line); len(f) > digest {
			digests[f[ref]] = f[digest]
		}
	}
	var errs []error
	for _, image := range images {
		// containerd stores REPO:TAG@DIGEST as REPO@DIGEST.
		got, ok := digests[image.Ref]
		if !ok {
			got, ok = digests[withoutTag(image.Ref)]
		}
		if !ok {
			errs = append(errs, fmt.Errorf("containerd does not have %s", image.Ref))
		} else if got != image.Digest {
			errs = append(errs, fmt.Errorf("containerd has %s as %s, but the manifest says %s", image.Ref, got, image.Digest))
		}
	}
	return fmt.Sprintf("containerd lists all %d", len(images)), errors.Join(errs...)
}

func withoutTag(ref string) string {
	name, digest, found := strings.Cut(ref, "@")
	if colon := strings.LastIndex(name, ":"); found && colon > strings.LastIndex(name, "/") {
		return name[:colon] + "@" + digest
	}
	return ref
}

func (g *guest) kubeletHealthy(ctx context.Context) (string, error) {
	if _, err := g.await(ctx, get(healthPort, "/healthz"), okBody); err != nil {
		return "", err
	}
	// The version comes from the running process, not from the binary that should have been started.
	script := get(readOnlyPort, "/metrics") + ` | grep ^kubernetes_build_info`
	return g.await(ctx, script, func(out string) (string, error) {
		_, rest, _ := strings.Cut(out, `git_version="v`)
		version, _, whole := strings.Cut(rest, `"`)
		if !whole {
			return "", retryingf("kubelet does not report its version: %s", out)
		}
		if want := g.manifest.Kubernetes[0]; version != want {
			return "", fmt.Errorf("kubelet is version %s, but the manifest says %s", version, want)
		}
		return "version " + version, nil
	})
}

func (g *guest) noFailedUnits(ctx context.Context) (string, error) {
	return g.await(ctx, "systemctl show --value --property=SystemState; "+listFailedUnits, func(out string) (string, error) {
		state, failed, _ := strings.Cut(out, "\n")
		switch {
		case failed != "":
			return "", fmt.Errorf("failed: %s", strings.Join(strings.Fields(failed), ", "))
		case state == "running":
			return "systemd says that the system is running", nil
		default:
			return "", pendingf("the system is %s", state)
		}
	})
}
