package apt

import (
	"slices"
	"testing"
)

// A lock's digest of a .deb file covers these values, including their white space.
func TestParseControl(t *testing.T) {
	got, err := ParseControl([]byte("package: a\nPre-depends: b, \n  c,\n\td\nDescription: x\n .\n y\n\n\nW: no package\n\nPackage: e"))
	if want := []Control{{Package: "a", PreDepends: "b,   c, d"}, {Package: "e"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := ParseControl([]byte("Package: a\nnot a field\n")); err == nil {
		t.Error("a line without a colon is accepted")
	}
}
