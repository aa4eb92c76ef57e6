package cloudconfig

import (
	"cmp"
	"errors"
	"regexp"

	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

type value = yamldoc.Value

type parser struct {
	problems []yamldoc.Problem
	ignored  []string
	// budget is how much more the files may decompress to.
	budget int
}

var (
	// contentLine is neither blank nor a comment.
	contentLine = regexp.MustCompile(`(?m)^[ \t]*[^#\s]`)
	ntpServer   = regexp.MustCompile(`^[\w:][\w.:-]*$`)
)

const maxProblems = 20

// parseDocument reads a cloud-config that is not a template. It also returns the paths
// of the keys that it does not know. Its error lists each problem, and quotes no value.
func parseDocument(text string) (d *document, ignored []string, err error) {
	if !contentLine.MatchString(text) {
		return &document{}, nil, nil
	}
	doc, problem := yamldoc.Parse([]byte(text))
	if problem != nil {
		return nil, nil, errors.New(problem.String())
	}
	p, d := &parser{budget: userdata.MaxSize}, &document{}
	var fqdn string
	p.mapping(doc.Root(), keys{
		"bootcmd":             func(v value) { d.bootCmd = listOf(p, v, p.command) },
		"runcmd":              func(v value) { d.runCmd = listOf(p, v, p.command) },
		"write_files":         func(v value) { d.files = listOf(p, v, p.file) },
		"users":               func(v value) { d.users = p.users(v) },
		"ssh_authorized_keys": p.setList(&d.defaultUserKeys),
		"disk_setup":          func(v value) { d.disks.Partitions = p.diskSetup(v) },
		"fs_setup":            func(v value) { d.disks.FileSystems = listOf(p, v, p.fileSystem) },
		"mounts":              func(v value) { d.disks.Mounts = listOf(p, v, p.mount) },
		"ntp":                 func(v value) { d.ntp = p.ntp(v) },
		"hostname":            p.setText(&d.hostname),
		"fqdn":                p.setText(&fqdn),
	})
	d.hostname = cmp.Or(d.hostname, fqdn)
	d.hasPassword = hasPassword(doc.Root())
	var errs []error
	for _, problem := range p.problems[:min(len(p.problems), maxProblems)] {
		errs = append(errs, errors.New(problem.String()))
	}
	if len(errs) > 0 {
		return nil, nil, errors.Join(errs...)
	}
	return d, p.ignored, nil
}

// keys holds what to do with each key of a mapping.
type keys map[string]func(value)

func (p *parser) fail(v value, message string) { p.problems = append(p.problems, v.Problem(message)) }

func (p *parser) entries(v value) []value {
	entries, problems := v.Entries()
	p.problems = append(p.problems, problems...)
	return entries
}

func (p *parser) mapping(v value, known keys) {
	for _, e := range p.entries(v) {
		switch use := known[e.Name]; {
		case e.IsNull():
		case use == nil:
			p.ignored = append(p.ignored, e.Field)
		default:
			use(e)
		}
	}
}

func listOf[T any](p *parser, v value, item func(value) T) []T {
	if !v.IsList() {
		p.fail(v, "want a list")
	}
	var all []T
	for _, v := range v.Items() {
		all = append(all, item(v))
	}
	return all
}

func (p *parser) text(v value) string {
	text, ok := v.Scalar()
	if !ok {
		p.fail(v, `want text; put it in quotes if it holds ": " or starts with a bracket`)
	}
	return text
}

func (p *parser) setText(to *string) func(value) { return func(v value) { *to = p.text(v) } }

func (p *parser) setBool(to *bool) func(value) {
	return func(v value) {
		var ok bool
		if *to, ok = v.Bool(); !ok {
			p.fail(v, "want true or false")
		}
	}
}

// setList takes a list, or its only item.
func (p *parser) setList(to *[]string) func(value) {
	return func(v value) {
		if v.IsList() {
			*to = listOf(p, v, p.text)
		} else {
			*to = []string{p.text(v)}
		}
	}
}

// command is a line of shell, or a list of arguments.
func (p *parser) command(v value) string {
	if v.IsList() {
		return quote(listOf(p, v, p.text)...)
	}
	return p.text(v)
}

func (p *parser) ntp(v value) []string {
	enabled := true
	var servers, pools []string
	p.mapping(v, keys{"enabled": p.setBool(&enabled), "servers": p.setList(&servers), "pools": p.setList(&pools)})
	if !enabled {
		return nil
	}
	servers = append(servers, pools...)
	for _, server := range servers {
		if !ntpServer.MatchString(server) {
			p.fail(v, "want each server and pool to be one host name or address")
		}
	}
	return servers
}
