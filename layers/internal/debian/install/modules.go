package install

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

const depmod = "/usr/sbin/depmod"

// moduleList matches the file that a kernel's package has at the top of its modules.
var moduleList = regexp.MustCompile(`^([\w.+~-]+)/modules\.order$`)

// depmodJob is the run of depmod that the kernel's scripts would make after the core, and again with each change to the base.
type depmodJob struct {
	versions []string
	// inputs are the packages that depmod runs or reads.
	inputs   []*apt.Deb
	inMemory bool
}

// planDepmod returns a job with no versions if the packages have no kernel or no depmod.
func (in *Installer) planDepmod(ctx context.Context, s stages) (depmodJob, error) {
	waves := slices.Concat(s.core(), s.kernel)
	isKmod := func(d *apt.Deb) bool { return d.Package == "kmod" }
	// kmod loads its decompressors only as it needs them, and does not depend on all. dpkg does.
	job := depmodJob{inputs: apt.Stages(packagesOf(waves), func(*apt.Deb) bool { return false },
		func(d *apt.Deb) bool { return d.IsEssential() || isKmod(d) })[0], inMemory: fitInMemory(s.kernel)}
	if !slices.ContainsFunc(job.inputs, isKmod) {
		return depmodJob{}, nil
	}
	// In this order, dpkg's first waves do not wait for the kernel to be unpacked.
	for _, w := range waves {
		packages, err := in.unpacker.unpack(ctx, w.debs)
		if err != nil {
			return depmodJob{}, err
		}
		for _, p := range packages {
			job.add(p)
		}
	}
	return job, nil
}

func (job *depmodJob) add(p unpacked) {
	for _, e := range p.tree.Entries {
		inModules, isModule := strings.CutPrefix(strings.TrimPrefix(e.Path, "/usr"), "/lib/modules/")
		if e.Type == tree.Dir || !isModule && !strings.Contains(e.Path, "/depmod.d/") {
			continue
		}
		if !slices.Contains(job.inputs, p.Deb) {
			job.inputs = append(job.inputs, p.Deb)
		}
		if m := moduleList.FindStringSubmatch(inModules); m != nil {
			job.versions = append(job.versions, m[1])
		}
	}
}

// stub keeps the scripts from doing the job again.
func (job *depmodJob) stub() tree.Entry { return stub(depmod, job.versions...) }

// runDepmod returns the files that the image's depmod writes, on a root with only its inputs.
func (in *Installer) runDepmod(ctx context.Context, job depmodJob) (*tree.Tree, error) {
	if len(job.versions) == 0 {
		return &tree.Tree{}, nil
	}
	index, _, err := tree.Cached(ctx, in.cache, cache.Key("depmod", CacheVersion, digestsOf(job.inputs)), func(out *tree.Builder) error {
		var steps []step
		for _, version := range job.versions {
			steps = append(steps, in.programStep(depmod, version))
		}
		return in.runSteps(ctx, in.onPackages(job.inputs, &tree.Tree{}, job.inMemory), steps, changesTo(out))
	})
	return index, err
}

// addIndex puts depmod's files in place, once it has them.
func (in *Installer) addIndex(await func() (*tree.Tree, error)) step {
	const dir = stagingPrefix + "depmod"
	const script = `for file; do ln -f "` + dir + `$file" "$file"; done`
	return func(context.Context) (action, error) {
		index, err := await()
		if err != nil {
			return nil, err
		}
		cmd := sandbox.Command{Args: []string{"/bin/sh", "-ec", script, "sh"}, Staged: index.Under(dir).Entries, Shortcuts: true}
		for _, e := range index.Entries {
			if e.Type == tree.File {
				cmd.Args = append(cmd.Args, e.Path)
			}
		}
		return in.run("link the index of the kernel's modules", cmd), nil
	}
}
