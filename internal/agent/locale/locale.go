// Package locale sets the machine's default locale.
package locale

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// Setting is a locale, and where to write it. The zero value changes nothing.
type Setting struct {
	Name string
	// File is "" for the distribution's.
	File string
}

var (
	codeset  = lazyregexp.New(`\.[^@]+`)
	langLine = lazyregexp.New(`(?m)^LANG=.*\n?`)
)

// Check returns an error unless the image has the locale. The agent compiles none: a sealed root has no place for it.
func (s Setting) Check(h *host.Host) error {
	// glibc looks for en_US.UTF-8 in en_US.utf8.
	compiled := codeset.ReplaceAllStringFunc(s.Name, func(c string) string { return strings.ToLower(strings.ReplaceAll(c, "-", "")) })
	if s.Name == "" || s.Name == "C" || s.Name == "POSIX" || h.IsDir("/usr/lib/locale/"+compiled) {
		return nil
	}
	// What locale-gen has compiled is in an archive, which has each name as a C string.
	if strings.Contains(h.Text("/usr/lib/locale/locale-archive"), "\x00"+compiled+"\x00") {
		return nil
	}
	return fmt.Errorf("locale: the image has no locale %s; use C.UTF-8, or add locales-all to the recipe's base.packages", s.Name)
}

// Apply sets LANG, and keeps the file's other variables.
func (s Setting) Apply(h *host.Host) error {
	if s.Name == "" {
		return nil
	}
	file, err := h.Resolve(cmp.Or(s.File, "/etc/default/locale"))
	if err != nil {
		return err
	}
	others := langLine.ReplaceAllString(h.Text(file), "")
	return h.WriteFile(file, []byte(strings.TrimSpace(strings.TrimSpace(others)+"\nLANG="+s.Name)+"\n"), 0o644)
}
