package install

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// workDir is there only while an install is under way.
	workDir      = paths.StateDir + "/install"
	progressFile = workDir + "/progress.json"
)

// progress is what a run that was killed tells the next.
type progress struct {
	Bundle string `json:"bundle"`
	// Done are the parts that must not be repeated: a script, or one that would undo a script's work.
	Done []string `json:"done"`
	// Owners are those that the machine did not know when their files were written, by path.
	Owners map[string]owner `json:"owners"`
	// Absent are the files of identityFiles that the machine lacked at the start.
	Absent []string `json:"absent"`
	// Boot is the one in which the files for /tmp were last written in full.
	Boot string `json:"boot"`
}

func (in *installer) savedProgress() (p progress) {
	if json.Unmarshal([]byte(in.Host.Text(progressFile)), &p) != nil {
		return progress{}
	}
	return p
}

// begin takes an earlier bundle's manifest away, since it is about to become untrue.
func (in *installer) begin(context.Context) error {
	if in.progress = in.savedProgress(); in.progress.Bundle != in.SHA256 {
		in.progress = progress{Bundle: in.SHA256, Owners: map[string]owner{}, Absent: in.progress.Absent}
		for name := range identityFiles() {
			if !in.Host.Exists(name) {
				in.progress.Absent = append(in.progress.Absent, name)
			}
		}
	}
	return errors.Join(in.save(), in.Host.RemoveAll(manifests.ManifestPath), in.Host.RemoveAll(manifests.InstallCompletePath), in.advance())
}

func (in *installer) save() error {
	data, err := json.Marshal(in.progress)
	if err != nil {
		return err
	}
	return in.Host.WriteFile(progressFile, data, 0o600)
}

func (in *installer) isDone(part string) bool { return slices.Contains(in.progress.Done, part) }

// markDone waits for the disk first, so that the mark does not outlive the work in a power cut.
func (in *installer) markDone(ctx context.Context, part string) error {
	if in.isDone(part) {
		return nil
	}
	if err := in.Host.Run(ctx, "sync"); err != nil {
		return err
	}
	in.progress.Done = append(in.progress.Done, part)
	return in.save()
}

// tidy removes what only an install needs.
func (in *installer) tidy() error {
	err := errors.Join(in.Host.RemoveAll(workDir), in.Host.RemoveAll(paths.StagedBundle))
	if in.Cache == "" {
		err = errors.Join(err, in.Host.RemoveAll(ownCache))
	}
	return err
}
