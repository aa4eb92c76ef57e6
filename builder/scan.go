package builder

import (
	"context"
	"time"

	"github.com/nodebake/nodebake/builder/internal/osv"
	"github.com/nodebake/nodebake/builder/internal/scan"
	"github.com/nodebake/nodebake/builder/internal/source"
)

// The result of Scan, and its parts. As JSON it is what "nodebake scan --json" prints.
type (
	// ScanReport lists the advisories that affect a file. Its text comes from the files, and may have control characters.
	ScanReport = scan.Report
	// Finding is an advisory that affects one version of a package.
	Finding = scan.Finding
	// AdvisoryData describes one source of advisories.
	AdvisoryData = osv.Data
	// Ignore is an entry of an ignore file.
	Ignore = scan.Ignore
	// AdvisoryChanges says which advisories were fixed from one file to another, which are new, and which are still open.
	AdvisoryChanges = scan.Changes
)

// DefaultAdvisories stands for OSV's public dumps in a list of advisories.
const DefaultAdvisories = osv.Default

// ScanOptions are the settings of Scan. Options.LockFile is not used.
type ScanOptions struct {
	Options
	// Advisories are directories, zip archives or URLs with OSV records. The default is DefaultAdvisories.
	Advisories []string
	// Ignore is the path of an ignore file.
	Ignore string
}

// Scan finds the advisories that affect the packages of a disk image, a bundle, a manifest or a lock,
// and the Go binaries of an image or a bundle. Findings are not an error; see ScanReport.Fixable.
func Scan(ctx context.Context, path string, o ScanOptions) (_ *ScanReport, err error) {
	defer func() { err = o.explain(ctx, err) }()
	ignore := &scan.IgnoreFile{}
	if o.Ignore != "" {
		if ignore, err = scan.ReadIgnoreFile(o.Ignore); err != nil {
			return nil, err
		}
	}
	scanner, err := o.scanner(o.Advisories)
	if err != nil {
		return nil, err
	}
	defer scanner.Close()
	file, err := source.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	report, err := scanner.Scan(ctx, file)
	if err != nil {
		return nil, err
	}
	ignore.Apply(report, time.Now(), o.logger())
	return report, nil
}

// scanner returns one that the caller must close.
func (o Options) scanner(advisories []string) (*scan.Scanner, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	return scan.NewScanner(advisories, o.fetchOptions(), o.openCache), nil
}
