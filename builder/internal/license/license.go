// Package license turns a Debian package's machine-readable copyright file into an SPDX license expression.
// See https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/.
package license

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Declared is what a copyright file declares.
type Declared struct {
	// Expression joins the licenses of all the source package's files with AND.
	Expression string
	// Custom defines each LicenseRef in Expression.
	Custom []Custom
}

// Custom is a license with no certain SPDX identifier.
type Custom struct {
	// ID is a LicenseRef. It ends in a digest, because two files may use one name for different texts.
	ID string
	// Name and Text are the copyright file's. Text is never empty.
	Name, Text string
}

// FromCopyright returns the zero Declared for a file that is not machine-readable, or is malformed.
func FromCopyright(file string) Declared {
	c, ok := readCopyright(file)
	if !ok {
		return Declared{}
	}
	var d Declared
	var all []expression
	for _, f := range c.applied {
		all = append(all, parse(f.synopsis, func(t term) string {
			text := c.text(t, f)
			if id := spdxID(t, text); id != "" {
				return id
			}
			return d.define(t.String(), text)
		}))
	}
	d.Expression = join(and, all).String()
	return d
}

// notInID matches what SPDX does not allow in an identifier.
var notInID = regexp.MustCompile(`[^A-Za-z0-9.]+`)

// define adds a custom license unless it is there, and returns its ID.
func (d *Declared) define(name, text string) string {
	const maxLabel = 60
	name = cmp.Or(name, "unnamed")
	text = cmp.Or(text, "The package's copyright file names this license, and gives no text.")
	label := notInID.ReplaceAllString(strings.ReplaceAll(name, "+", "-plus-"), "-")
	sum := sha256.Sum256([]byte(name + "\n" + text))
	id := "LicenseRef-" + strings.TrimLeft(fmt.Sprintf("%s-%x", strings.Trim(label[:min(len(label), maxLabel)], "-"), sum[:6]), "-")
	if !slices.ContainsFunc(d.Custom, func(c Custom) bool { return c.ID == id }) {
		d.Custom = append(d.Custom, Custom{id, name, text})
	}
	return id
}
