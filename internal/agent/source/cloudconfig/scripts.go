package cloudconfig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/hooks"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig/schema"
	"github.com/nodebake/nodebake/internal/agent/source/dialect"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/userdata"
)

// scripts are a document's scripts, by when they run, and each list in order.
type scripts struct {
	boothooks []hooks.Script
	// first run while provisioning, before the node joins. runcmd is among them.
	first []hooks.Script
	// late run at the end of each boot, unless they have run as part of first.
	late []hooks.Script
}

// frequency says how often a script runs. cloud-init runs the groups in this order.
type frequency int

const (
	perOnce frequency = iota
	perBoot
	perInstance
	// userScript runs once too.
	userScript
)

// frequencies are by the end of a MIME type, or by a directory in hooks.ScriptsDir.
var frequencies = map[string]frequency{"per-once": perOnce, "per-boot": perBoot, "per-instance": perInstance}

const runcmdName = "runcmd"

var (
	boothookHeader = lazyregexp.New(`\A\s*(?i:#cloud-boothook)`)
	unsafeInName   = lazyregexp.New(`[^\w.()-]`)
)

// scheduled is a script and its place in the order.
type scheduled struct {
	hooks.Script
	frequency frequency
	fileName  string
	inFile    bool
}

// orderScripts sorts scripts as cloud-init does: by frequency, and then by file name, which for runcmd is "runcmd".
func orderScripts(doc *schema.Document, parts []userdata.Part) scripts {
	var s scripts
	queue := scriptsInFiles(doc.Files)
	for i, p := range parts {
		switch p.Kind {
		case userdata.Boothook:
			s.boothooks = append(s.boothooks, scriptOf(p, i))
		case userdata.StartupScript:
			queue = append(queue, scheduled{Script: hooks.StartupScript(p.FileName, p.Data), frequency: userScript, fileName: p.FileName})
		case userdata.Script:
			queue = append(queue, scheduled{Script: scriptOf(p, i), frequency: frequencyOf(p), fileName: p.FileName})
		}
	}
	if len(doc.RunCmd) > 0 {
		queue = append(queue, scheduled{Script: hooks.Script{Name: runcmdName, Text: schema.Script(doc.RunCmd)}, frequency: userScript, fileName: runcmdName})
	}
	slices.SortStableFunc(queue, func(a, b scheduled) int {
		return cmp.Or(cmp.Compare(a.frequency, b.frequency), strings.Compare(a.fileName, b.fileName))
	})
	for _, q := range queue {
		q.PerBoot = q.PerBoot || q.frequency == perBoot
		s.first = append(s.first, q.Script)
		// Later boots find the others in their directory.
		if q.frequency == perBoot && !q.inFile {
			s.late = append(s.late, q.Script)
		}
	}
	return s
}

func frequencyOf(p userdata.Part) frequency {
	if f, ok := frequencies[strings.TrimPrefix(p.MediaType, "text/x-shellscript-")]; ok {
		return f
	}
	return userScript
}

// runsOnLaterBoots reports whether a part is a script that must be saved as it is.
func runsOnLaterBoots(p userdata.Part) bool {
	return p.Kind == userdata.Boothook || frequencyOf(p) == perBoot
}

// scriptOf puts each part's script in a directory of its own, since two may have one file name.
func scriptOf(p userdata.Part, index int) hooks.Script {
	text := bytes.TrimLeft(boothookHeader.ReplaceAll(p.Data, nil), " \t\n")
	return hooks.Script{Name: fmt.Sprintf("scripts/%d/%s", index, cleanName(p.FileName)), Text: text}
}

func cleanName(fileName string) string {
	return fmt.Sprintf("%.100s", cmp.Or(strings.TrimLeft(unsafeInName.ReplaceAllString(fileName, "_"), "."), "script"))
}

// scriptsInFiles returns a script that calls each executable which write_files puts where cloud-init looks for one.
func scriptsInFiles(files []schema.File) []scheduled {
	var all []scheduled
	for _, f := range files {
		dir, name := path.Split(f.Path)
		frequency, ok := frequencies[strings.TrimSuffix(strings.TrimPrefix(dir, hooks.ScriptsDir), "/")]
		call := hooks.InScriptsDir(f.Path)
		if ok && f.Mode&0o111 != 0 && !slices.ContainsFunc(all, func(s scheduled) bool { return s.Name == call.Name }) {
			all = append(all, scheduled{Script: call, frequency: frequency, fileName: name, inFile: true})
		}
	}
	return all
}

// runAll runs scripts in order. As in cloud-init, it goes on after one fails. summary is of the last one's output.
func runAll(ctx context.Context, m dialect.Machine, all []hooks.Script) (summary string, err error) {
	var errs []error
	for _, s := range all {
		if err := recordStart(m.Host, s); err != nil {
			return "", err
		}
		s.Env = m.Env
		summary, err = s.Run(ctx, m.Host, m.Log)
		if ctx.Err() != nil {
			return summary, ctx.Err()
		}
		errs = append(errs, err)
	}
	return summary, errors.Join(errs...)
}

func textOf(all []hooks.Script) string {
	var text strings.Builder
	for _, s := range all {
		fmt.Fprintf(&text, "%s\n", s.Text)
	}
	return text.String()
}
