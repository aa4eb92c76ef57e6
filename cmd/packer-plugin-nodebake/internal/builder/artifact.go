package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/artifacts"
	"github.com/nodebake/nodebake/internal/build/sumfile"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/manifests"
)

// artifact is a finished build's files.
type artifact struct {
	result     *builder.Result
	digest     string
	dir        string
	createdDir bool
}

func (a *artifact) BuilderId() string { return "nodebake.image" }

func (a *artifact) Id() string { return a.digest }

func (a *artifact) Files() []string {
	var files []string
	for _, f := range a.result.Files {
		files = append(files, f.Path)
	}
	return files
}

func (a *artifact) String() string {
	return fmt.Sprintf("%s, with the SHA-256 %s, is in:\n%s", a.result.Manifest.Name, a.digest, strings.Join(a.Files(), "\n"))
}

func (a *artifact) State(name string) any {
	if name == artifacts.GeneratedData {
		return a.variables()
	}
	return nil
}

// Destroy removes the build's own files, never the rest of their directory.
func (a *artifact) Destroy() error {
	var errs []error
	for _, f := range a.result.Files {
		if f.Format == sumfile.Format { // it is the last, and may list other images too
			errs = append(errs, sumfile.Prune(context.Background(), a.dir))
		} else if err := os.Remove(f.Path); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	if a.createdDir {
		_ = os.Remove(a.dir) // succeeds only if it is empty
	}
	return errors.Join(errs...)
}

func (a *artifact) file(format string) string {
	if i := slices.IndexFunc(a.result.Files, func(f builder.File) bool { return f.Format == format }); i >= 0 {
		return a.result.Files[i].Path
	}
	return ""
}

// computeDigest hashes the raw disk, or the bundle if that is all there is.
func (a *artifact) computeDigest(ctx context.Context) (err error) {
	if disk := artifacts.DiskFile(a.Files()); disk != "" {
		a.digest, err = builder.Digest(ctx, disk)
		return err
	}
	a.digest, err = artifacts.SHA256(a.file(bundle.Format))
	return err
}

// variables are the build variables of post-processors.
func (a *artifact) variables() map[string]any {
	m := a.result.Manifest
	v := commonVariables(m.Name, m.Arch, m.Kubernetes)
	v["ID"], v["Digest"], v["KernelVersion"], v["ContainerdVersion"] = a.digest, a.digest, m.Kernel, ""
	v["ImagePath"], v["ManifestPath"] = cmp.Or(artifacts.DiskFile(a.Files()), a.file(bundle.Format)), a.file("manifest")
	for _, c := range m.Components {
		if c.Name == "containerd" {
			v["ContainerdVersion"] = c.Version
		}
	}
	return v
}

// provisionerVariables are those of provisioners. What only the finished image has
// gets a value that says so, as Packer's own builders give for what they lack.
func provisionerVariables(r *manifests.Recipe) map[string]any {
	v := commonVariables(r.Name, r.Base.Arch, append([]string{r.Kubernetes.Version}, r.Kubernetes.ExtraVersions...))
	for _, name := range []string{"ID", "Digest", "KernelVersion", "ContainerdVersion", "ImagePath", "ManifestPath"} {
		v[name] = "ERR_" + name + "_IS_KNOWN_ONLY_TO_POST_PROCESSORS"
	}
	return v
}

func commonVariables(name, arch string, kubernetes []string) map[string]any {
	return map[string]any{
		"ImageName": name, "Arch": arch, "KubernetesVersion": kubernetes[0], "KubernetesVersions": strings.Join(kubernetes, ","),
		"NodebakeVersion": version.Release(), "PackerRunUUID": os.Getenv("PACKER_RUN_UUID"),
	}
}

func variableNames() []string {
	return slices.Sorted(maps.Keys(provisionerVariables(&manifests.Recipe{})))
}
