package checksums

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestParse(t *testing.T) {
	sum := strings.Repeat("ab", 32)
	want := []Line{
		{Text: strings.ToUpper(sum) + " *my image.raw", Digest: sum, Name: "my image.raw"},
		{Text: sum + "   spaces ", Digest: sum, Name: " spaces "},
		{Text: "# a note"},
		{Text: "SHA256 (a (1).raw) = " + sum, Digest: sum, Name: "a (1).raw"},
		{Text: sum, Digest: sum},
	}
	var text string
	for _, line := range want {
		text += line.Text + "\r\n\r\n"
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for name, saved := range map[string]string{"UTF-8": text, "UTF-8 with a BOM": "\ufeff" + text, "UTF-16": utf16} {
		if got := Parse([]byte(saved)); !slices.Equal(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}
