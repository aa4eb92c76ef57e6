package apt

import (
	"fmt"
	"regexp"
	"strings"
)

// Control is one stanza of a control or status file; see deb822(5).
// Only the fields that a build needs are kept, each on one line.
type Control struct {
	Package, Version, Architecture string
	Essential, Status              string
	Depends, PreDepends, Provides  string
	Conflicts, Breaks              string
	// The digests in a lock cover only the fields above.
	Source           string `json:"-"`
	BuiltUsing       string `json:"-"`
	StaticBuiltUsing string `json:"-"`
	MultiArch        string `json:"-"`
	// SHA256 is the digest of the package's file, which only an index gives.
	SHA256 string `json:"-"`
}

// stanza renders the fields that apt's resolver reads.
func (c Control) stanza() (out []byte) {
	for _, field := range [][2]string{
		{"Package", c.Package}, {"Version", c.Version}, {"Architecture", c.Architecture}, {"Multi-Arch", c.MultiArch},
		{"Essential", c.Essential}, {"Status", c.Status}, {"Pre-Depends", c.PreDepends}, {"Depends", c.Depends},
		{"Provides", c.Provides}, {"Conflicts", c.Conflicts}, {"Breaks", c.Breaks},
	} {
		if field[1] != "" {
			out = fmt.Appendf(out, "%s: %s\n", field[0], field[1])
		}
	}
	return append(out, '\n')
}

// ParseControl reads every stanza of a control or status file.
func ParseControl(data []byte) []Control {
	var all []Control
	for stanza := range strings.SplitSeq(string(data), "\n\n") {
		var c Control
		fields := map[string]*string{
			"package": &c.Package, "version": &c.Version, "architecture": &c.Architecture,
			"essential": &c.Essential, "status": &c.Status,
			"depends": &c.Depends, "pre-depends": &c.PreDepends, "provides": &c.Provides,
			"conflicts": &c.Conflicts, "breaks": &c.Breaks, "source": &c.Source,
			"built-using": &c.BuiltUsing, "static-built-using": &c.StaticBuiltUsing, "multi-arch": &c.MultiArch, "sha256": &c.SHA256,
		}
		unfolded := strings.NewReplacer("\n ", " ", "\n\t", " ").Replace(stanza)
		for line := range strings.Lines(unfolded) {
			name, value, _ := strings.Cut(line, ":")
			if field := fields[strings.ToLower(name)]; field != nil {
				*field = strings.TrimSpace(value)
			}
		}
		if c.Package != "" {
			all = append(all, c)
		}
	}
	return all
}

var packageName = regexp.MustCompile(`[a-z0-9][a-z0-9+.-]*`)

// relations splits a field such as Depends into its items, each a list of alternatives' names.
func relations(field string) [][]string {
	var items [][]string
	for item := range strings.SplitSeq(field, ",") {
		var names []string
		for alternative := range strings.SplitSeq(item, "|") {
			if name := packageName.FindString(alternative); name != "" {
				names = append(names, name)
			}
		}
		if names != nil {
			items = append(items, names)
		}
	}
	return items
}
