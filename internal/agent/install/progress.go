package install

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// workDir exists only while an install is under way.
	workDir      = paths.StateDir + "/install"
	progressPath = workDir + "/progress.json"
)

// progress is the state from which an interrupted install resumes.
type progress struct {
	// Bundle is the digest of the bundle.
	Bundle string `json:"bundle"`
	// Done are the parts that must not be repeated: scripts, and the parts that would undo a script's work.
	Done []string `json:"done"`
	// Owners are the owners that did not exist yet when their files were written, by path.
	Owners map[string]owner `json:"owners"`
	// Absent are the identityFiles that the machine did not have at the start.
	Absent []string `json:"absent"`
	// Boot is the ID of the boot in which the files for /tmp were last written in full.
	Boot string `json:"boot"`

	host *host.Host
}

// loadProgress returns the saved state, which is empty if there is none or it is corrupt.
func loadProgress(h *host.Host) *progress {
	p := &progress{host: h}
	if json.Unmarshal([]byte(h.Text(progressPath)), p) != nil {
		return &progress{host: h}
	}
	return p
}

// startProgress resumes the install of the bundle with a digest, or starts it.
func startProgress(h *host.Host, digest string) (*progress, error) {
	p := loadProgress(h)
	if p.Bundle != digest {
		// What an unfinished install of another bundle has generated must be reset too.
		p = &progress{host: h, Bundle: digest, Owners: map[string]owner{}, Absent: append(p.Absent, absentIdentityFiles(h)...)}
	}
	return p, p.save()
}

func (p *progress) save() error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return p.host.WriteFile(progressPath, data, 0o600)
}

func (p *progress) isDone(part string) bool { return slices.Contains(p.Done, part) }

// markDone syncs first, so that after a power cut the mark is not there without the work.
func (p *progress) markDone(ctx context.Context, part string) error {
	if p.isDone(part) {
		return nil
	}
	if err := p.host.Run(ctx, "sync"); err != nil {
		return err
	}
	p.Done = append(p.Done, part)
	return p.save()
}
