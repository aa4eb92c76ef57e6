package scan

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// Ignore is an entry of an ignore file. It needs an ID, a package or both.
type Ignore struct {
	// ID is any of an advisory's IDs.
	ID string `json:"id,omitempty"`
	// Package is a source package or a Go module.
	Package string `json:"package,omitempty"`
	Reason  string `json:"reason"`
	// Expires is the last day on which the entry applies, in UTC, such as 2027-03-31.
	Expires string `json:"expires"`
}

// IgnoreFile is a valid file of entries.
type IgnoreFile struct {
	name    string
	entries []Ignore
	// lines has each entry's.
	lines []int
}

// ReadIgnoreFile reports every mistake in a file, each with its position.
func ReadIgnoreFile(name string) (*IgnoreFile, error) {
	data, err := limit.ReadFile(name)
	if err != nil {
		return nil, usage.Errorf(usage.Ignore, "%v", err)
	}
	file := &IgnoreFile{name: name}
	doc, problem := yamldoc.Parse(data)
	if problem != nil && problem.IsEmpty() {
		return file, nil
	}
	if problem != nil {
		return nil, invalidFile(name, *problem)
	}
	var content struct {
		Ignore []Ignore `json:"ignore"`
	}
	decoded := doc.Decode(&content)
	file.entries = content.Ignore
	problems := decoded.Problems
	for i, entry := range file.entries {
		field := yamldoc.Index("ignore", i)
		at, _ := decoded.Locate(field)
		file.lines = append(file.lines, at.Line)
		if key, message := entry.problem(); message != "" && !decoded.Failed(field+key) {
			at, _ := decoded.Locate(field + key)
			problems = append(problems, yamldoc.Problem{Position: at, Field: field + key, Message: message})
		}
	}
	if problems != nil {
		return nil, invalidFile(name, problems...)
	}
	return file, nil
}

func (e Ignore) problem() (key, message string) {
	_, err := time.Parse(time.DateOnly, e.Expires)
	switch {
	case strings.TrimSpace(e.ID+e.Package) == "":
		return ".id", "name an advisory with id, a package with package, or both"
	case strings.TrimSpace(e.Reason) == "":
		return ".reason", "say why this is ignored"
	case err != nil:
		return ".expires", "give the last day on which this is ignored, as YYYY-MM-DD"
	}
	return "", ""
}

func invalidFile(name string, problems ...yamldoc.Problem) error {
	var errs []error
	for _, p := range problems {
		errs = append(errs, fmt.Errorf("%s:%d:%d: %s", name, p.Line, p.Column, strings.TrimPrefix(p.Field+": "+p.Message, ": ")))
	}
	return usage.Errorf(usage.Ignore, "%v", errors.Join(errs...))
}

// Apply marks the findings that the file covers on the day of now. It warns of each entry that has expired or covers nothing.
func (file *IgnoreFile) Apply(r *Report, now time.Time, log *slog.Logger) {
	var current []*Ignore
	for i := range file.entries {
		entry := &file.entries[i]
		where := fmt.Sprintf("%s:%d: ", file.name, file.lines[i])
		switch {
		case entry.Expires < now.UTC().Format(time.DateOnly):
			log.Warn(where + "this entry expired on " + entry.Expires + ", and is no longer applied")
		case !slices.ContainsFunc(r.Findings, func(f Finding) bool { return slices.ContainsFunc(f.names(), entry.matcher(f)) }):
			log.Warn(where + "this entry matches no finding")
		default:
			current = append(current, entry)
		}
	}
	for i, f := range r.Findings {
		r.Findings[i].Ignored = covering(current, f)
	}
}

// matcher returns a function that reports whether the entry is about one of a finding's names.
func (e *Ignore) matcher(f Finding) func(name string) bool {
	id, pkg := strings.TrimSpace(e.ID), strings.TrimSpace(e.Package)
	return func(name string) bool {
		return (pkg == "" || pkg == f.Package) && (id == "" || strings.EqualFold(id, name))
	}
}

// covering returns an entry that covers a finding. An advisory for several CVEs is covered by its own ID, or by all of theirs.
func covering(entries []*Ignore, f Finding) (last *Ignore) {
	find := func(name string) *Ignore {
		if i := slices.IndexFunc(entries, func(e *Ignore) bool { return e.matcher(f)(name) }); i >= 0 {
			return entries[i]
		}
		return nil
	}
	var cves []string
	for _, name := range f.names() {
		if _, number, isCVE := strings.Cut(name, "CVE-"); isCVE && name != f.ID {
			cves = append(cves, "CVE-"+number)
		} else if entry := find(name); entry != nil {
			return entry
		}
	}
	for _, cve := range cves {
		if last = find(cve); last == nil {
			return nil
		}
	}
	return last
}
