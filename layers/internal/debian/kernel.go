package debian

import (
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/plan"
)

// kernelPackages returns the package that base.kernel names, followed by those that must have its version.
func kernelPackages(p plan.Plan) []string {
	name, _, _ := strings.Cut(p.Recipe.Base.Kernel, "=")
	packages := []string{name}
	for _, prefix := range p.Release.Kernel.TiedPrefixes {
		packages = append(packages, strings.Replace(name, p.Release.Kernel.ImagePrefix, prefix, 1))
	}
	return packages
}

// KernelVersion returns the kernel to boot: the only one in view, or else the one that base.kernel is or depends on.
func KernelVersion(p plan.Plan, view *tree.View) (string, error) {
	var versions []string
	for _, e := range view.ReadDir("/boot") {
		if version, ok := strings.CutPrefix(path.Base(e.Path), "vmlinuz-"); ok && e.Type == tree.File {
			versions = append(versions, version)
		}
	}
	if len(versions) == 1 {
		return versions[0], nil
	}
	installed, err := Database{View: view}.Installed()
	if err != nil {
		return "", err
	}
	kernel := kernelPackages(p)[0]
	if i := slices.IndexFunc(installed, func(c apt.Control) bool { return c.Package == kernel }); i >= 0 {
		isSeparator := func(r rune) bool { return strings.ContainsRune(" \t,|", r) }
		for name := range strings.FieldsFuncSeq(kernel+" "+installed[i].Depends, isSeparator) {
			version, ok := strings.CutPrefix(strings.TrimSuffix(name, "-unsigned"), p.Release.Kernel.ImagePrefix)
			if ok && slices.Contains(versions, version) {
				return version, nil
			}
		}
	}
	return "", p.Recipe.Errorf("base.kernel", "%s does not say which kernel to boot; /boot has %d %v", kernel, len(versions), versions)
}
