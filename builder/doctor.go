package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/layers"
)

// HostCheck is the outcome of one of CheckHost's checks.
type HostCheck struct {
	Name string
	// Status is "ok", "warning", or "failed" if a build would fail.
	Status string
	// Detail says what was seen, or what is wrong and how to mend it.
	Detail string
}

// imageArch is the architecture of the images that recipes describe by default.
const imageArch = "amd64"

// caveat is a fault that does not stop a build.
type caveat struct{ error }

func caveatf(format string, args ...any) error { return caveat{fmt.Errorf(format, args...)} }

// CheckHost finds what would keep Build with these options, or Verify's boot, from working on this machine.
// It uses no network, and creates neither the cache nor the output folder.
func CheckHost(ctx context.Context, o BuildOptions) ([]HostCheck, error) {
	var checks []HostCheck
	for _, c := range []struct {
		name      string
		needLinux bool
		run       func(context.Context) (string, error)
	}{
		{"system", false, checkSystem},
		{"apt", true, apt.CheckPrograms},
		{"ids", true, sandbox.CheckIDs},
		{"sandbox", true, o.checkSandbox},
		{"agent", true, o.checkAgent},
		{"cache", true, o.checkCache},
		{"output", true, o.checkOutput},
		{"mirror", true, o.checkMirrorContent},
		{"debian", true, checkDebian},
		{"proxy", false, checkProxies},
		{"qemu", false, checkQEMU},
	} {
		if c.needLinux && runtime.GOOS != "linux" {
			continue
		}
		detail, err := c.run(ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		check := HostCheck{Name: c.name, Status: "ok", Detail: detail}
		if errors.As(err, new(caveat)) {
			check.Status, check.Detail = "warning", err.Error()
		} else if err != nil {
			check.Status, check.Detail = "failed", err.Error()
		}
		check.Detail = safeurl.Text(check.Detail, o.Mirror, o.Cache, o.Output, o.Agent)
		checks = append(checks, check)
	}
	return checks, nil
}

func checkSystem(context.Context) (string, error) {
	system := fmt.Sprintf("nodebake %s on %s/%s", version.Release(), runtime.GOOS, runtime.GOARCH)
	switch {
	case runtime.GOOS != "linux":
		return "", caveatf("%s: lock, build and mirror need Linux, so run those in a Debian or Ubuntu VM or CI job; every other command works here", system)
	case runtime.GOARCH != imageArch:
		return "", caveatf("%s: a build runs the image's own %s programs, so build on an %[2]s machine", system, imageArch)
	}
	return system, nil
}

func (o BuildOptions) checkAgent(context.Context) (string, error) {
	program, err := readAgent(o.Agent)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("static, for %s, of release %s", imageArch, version.Release()), layers.CheckAgent(program, imageArch)
}

func (o BuildOptions) checkMirrorContent(context.Context) (string, error) {
	if err := o.checkMirror(); err != nil || o.Mirror == "" {
		return "none", err
	}
	name, _ := fetch.CheckMirror(o.Mirror)
	folder, isFolder := fetch.MirrorFolder(o.Mirror)
	if !isFolder {
		return name + ", which was not contacted", nil
	}
	var parts []string
	for _, part := range []string{fetch.MirrorFiles, fetch.MirrorImages, fetch.MirrorDebs} {
		if _, err := os.ReadDir(filepath.Join(folder, part)); err == nil {
			parts = append(parts, part)
		} else if errors.Is(err, os.ErrPermission) {
			return "", fmt.Errorf("%w; let this user read the mirror", err)
		}
	}
	if parts == nil {
		return "", caveatf("%s has none of the folders files, images and debs; fill it with \"nodebake mirror\"", name)
	}
	return name + ", with " + strings.Join(parts, ", "), nil
}

// checkDebian is about the archives of a recipe that has no base.mirror.
func checkDebian(ctx context.Context) (string, error) {
	sources := apt.Config{Security: true}.Sources(ctx)
	var urls []string
	for i, setting := range []string{"NODEBAKE_APT_MIRROR", "NODEBAKE_APT_SECURITY_MIRROR"} {
		if err := sources[i].Check(); err != nil {
			return "", fmt.Errorf("the archive %s: %w; set %s to its URL", sources[i].Name, err, setting)
		}
		urls = append(urls, strings.TrimRight(safeurl.Label(sources[i].URL), "/"))
	}
	if os.Getenv("NODEBAKE_APT_MIRROR") == "" && slices.ContainsFunc(sources, apt.Source.IsSnapshot) {
		return "", caveatf("the host's apt has no Debian source, so packages come from snapshot.debian.org, which is slow; set NODEBAKE_APT_MIRROR to a nearer archive")
	}
	return strings.Join(urls, " and "), nil
}

func checkProxies(context.Context) (string, error) {
	p, err := fetch.CheckProxies()
	if err == nil && p.Doubts != nil {
		err = caveatf("%s", strings.Join(p.Doubts, "\n"))
	}
	return cmp.Or(strings.Join(p.Settings, " "), "none"), err
}

func checkQEMU(ctx context.Context) (string, error) {
	tools, err := vm.FindTools(ctx, imageArch)
	switch {
	case err != nil:
		return "", caveatf("only verify --boot needs this: %w", err)
	case tools.Hypervisor == "" && runtime.GOOS == "linux" && runtime.GOARCH == imageArch:
		return "", caveatf("/dev/kvm cannot be opened, so verify --boot emulates the CPU, which is slower; " +
			"join the group kvm, or give this VM nested virtualization, or this container --device /dev/kvm")
	}
	return fmt.Sprintf("%s with %s; accelerator to try: %s", tools.QEMU, tools.Firmware, cmp.Or(tools.Hypervisor, "none")), nil
}
