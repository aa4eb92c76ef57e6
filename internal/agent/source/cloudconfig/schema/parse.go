package schema

import (
	"errors"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

type value = yamldoc.Value

type parser struct {
	// problems make the document unreadable. refusals only keep a node from being provisioned with it.
	problems, refusals []yamldoc.Problem
	// ignored are the paths of the keys that cloud-init would ignore too.
	ignored []string
	// budget is how much more the files may decompress to.
	budget int
}

// contentLine is neither blank nor a comment.
var contentLine = lazyregexp.New(`(?m)^[ \t]*[^#\s]`)

const maxProblems = 20

// Parse reads a cloud-config that is not a template. It also returns the paths of
// the keys that Debian's cloud-init ignores. Its error lists each problem, and quotes no secret.
func Parse(text string) (d *Document, ignored []string, err error) {
	if !contentLine.MatchString(text) {
		return &Document{}, nil, nil
	}
	doc, problem := yamldoc.Parse([]byte(text))
	if problem != nil {
		return nil, nil, errors.New(problem.String())
	}
	p := &parser{budget: userdata.MaxSize}
	d = p.document(doc.Root())
	if len(p.problems) > 0 {
		return nil, nil, errors.New(strings.Join(describe(slices.Concat(p.problems, p.refusals)), "\n"))
	}
	d.Unsupported = describe(p.refusals)
	return d, p.ignored, nil
}

func describe(problems []yamldoc.Problem) []string {
	var lines []string
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		lines = append(lines, problem.String())
	}
	return lines
}

// keys holds what to do with each key of a mapping.
type keys map[string]func(value)

func (p *parser) fail(v value, message string) { p.problems = append(p.problems, v.Problem(message)) }

// refuse is for something that cloud-init would act on, and the agent cannot.
func (p *parser) refuse(v value, message string) { p.refusals = append(p.refusals, v.Problem(message)) }

// refusing turns the problems that use finds into refusals. It is for the keys that no later boot needs.
func (p *parser) refusing(use func(value)) func(value) {
	return func(v value) {
		before := len(p.problems)
		use(v)
		p.refusals, p.problems = append(p.refusals, p.problems[before:]...), p.problems[:before]
	}
}

// unsupported refuses a key, unless its value switches it off.
func (p *parser) unsupported(message string) func(value) {
	return func(v value) {
		if !isOff(v) {
			p.refuse(v, message)
		}
	}
}

// pass is for a key that needs no work on a node.
func pass(value) {}

// isOff reports whether a value is false or empty.
func isOff(v value) bool {
	if v.IsList() || v.IsMapping() {
		return len(v.Items())+len(v.Pairs()) == 0
	}
	text, _ := v.Scalar()
	on, isSwitch := switchValue(v)
	return text == "" || isSwitch && !on
}

// switchValue reads cloud-init's words for true and false, which may be in quotes.
func switchValue(v value) (on, ok bool) {
	text, _ := v.Scalar()
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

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

// valuesOf returns the values of the named keys, except nulls. It returns nothing unless v is a mapping.
func valuesOf(v value, names ...string) []value {
	entries, _ := v.Entries()
	return slices.DeleteFunc(entries, func(e value) bool { return e.IsNull() || !slices.Contains(names, e.Name) })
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

// itemsOf returns the items of a list, except nulls, or else the value itself.
func itemsOf(v value) []value {
	if !v.IsList() {
		return []value{v}
	}
	return slices.DeleteFunc(v.Items(), value.IsNull)
}

func (p *parser) text(v value) string {
	text, ok := v.Scalar()
	if !ok {
		p.fail(v, `want text; put it in quotes if it holds ": " or starts with a bracket`)
	}
	return text
}

// matching returns text that is empty or matches pattern. want describes that.
func (p *parser) matching(v value, pattern *lazyregexp.Regexp, want string) string {
	text := strings.TrimSpace(p.text(v))
	if text != "" && !pattern.MatchString(text) {
		p.fail(v, "want "+want)
		return ""
	}
	return text
}

func (p *parser) setText(to *string) func(value) { return func(v value) { *to = p.text(v) } }

func (p *parser) setBool(to *bool) func(value) {
	return func(v value) {
		var ok bool
		if *to, ok = switchValue(v); !ok {
			p.fail(v, "want true or false")
		}
	}
}

// setFlag is setBool for a key of which cloud-init takes any text as true, even "false".
func (p *parser) setFlag(to *bool) func(value) {
	return func(v value) {
		p.setBool(to)(v)
		_, isBool := v.Bool()
		_, isInt := v.Int()
		if on, ok := switchValue(v); ok && !on && !isBool && !isInt {
			p.fail(v, "want false without quotes; cloud-init would take this text as true")
		}
	}
}

// setList takes a list, or its only item.
func (p *parser) setList(to *[]string) func(value) {
	return func(v value) {
		*to = nil
		for _, item := range itemsOf(v) {
			*to = append(*to, p.text(item))
		}
	}
}

// command is a line of shell, or a list of arguments.
func (p *parser) command(v value) string {
	if v.IsList() {
		return Quote(listOf(p, v, p.text)...)
	}
	return p.text(v)
}
