package apt

import (
	"fmt"
	"strings"

	"pault.ag/go/debian/control"
)

// PlaceholderPackage is an empty package that the build makes up. It is in dpkg's database, and in no lock.
const PlaceholderPackage = "nodebake-placeholder"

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

// IsEssential reports whether every system has the package.
func (c Control) IsEssential() bool { return c.Essential == "yes" }

// unfold joins continuation lines. The parser would trim them, and the digests in a lock cover their white space.
var unfold = strings.NewReplacer("\n ", " ", "\n\t", " ")

// ParseControl parses every stanza of a control or status file.
func ParseControl(data []byte) ([]Control, error) {
	reader, err := control.NewParagraphReader(strings.NewReader(unfold.Replace(string(data))), nil)
	if err != nil {
		return nil, err
	}
	paragraphs, err := reader.All()
	if err != nil {
		return nil, err
	}
	var all []Control
	for _, p := range paragraphs {
		field := map[string]string{} // dpkg ignores the case of names
		for _, name := range p.Order {
			field[strings.ToLower(name)] = p.Values[name]
		}
		if field["package"] == "" {
			continue
		}
		all = append(all, Control{
			Package: field["package"], Version: field["version"], Architecture: field["architecture"],
			Essential: field["essential"], Status: field["status"],
			Depends: field["depends"], PreDepends: field["pre-depends"], Provides: field["provides"],
			Conflicts: field["conflicts"], Breaks: field["breaks"],
			Source: field["source"], BuiltUsing: field["built-using"], StaticBuiltUsing: field["static-built-using"],
			MultiArch: field["multi-arch"], SHA256: field["sha256"],
		})
	}
	return all, nil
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
