package filesource

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/nodebake/nodebake/layers/internal/layertest"
)

const rewriteRules = "{old.example: new.example, quay.example/team: team.example}"

func rewritten(t *testing.T, content string) string {
	t.Helper()
	r := testReader(t, "files: [{path: /x, from: site, rewriteRegistry: "+rewriteRules+"}]",
		map[string]string{"site/a": "old.example/a quay.example/team/a", "site/z": content})
	taken, err := firstEntry(t, r)
	layertest.Must(t, err)
	got, err := taken.Entries[len(taken.Entries)-1].ReadAll()
	layertest.Must(t, err)
	return string(got)
}

func TestRewriteRegistry(t *testing.T) {
	rules := strings.NewReplacer("old.example", "new.example", "quay.example/team", "team.example")
	for _, text := range []string{
		"old.example/app", "image: old.example/app:1", "--image=old.example/app", "old.example/a,old.example/b", "\ufeffold.example/app\r\n",
		"${IMG:-old.example/app}", "${IMG-old.example/app}", "${IMG:=old.example/app}", "${1:-old.example/app}", "${A:-${B:-old.example/app}}",
		"${REGISTRY:-old.example}/app", `"images:\nold.example/app\told.example/db"`, "docker://old.example/app", "oci://old.example/chart",
		"repository: quay.example/team\n", "quay.example/team:1", "quay.example/team@sha256:0",
	} {
		if got, want := rewritten(t, text), rules.Replace(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{
		"my.old.example/app", "my-old.example/app", "${IMG:-my-old.example/app}", "nold.example/app", "https://old.example/app", "mirror.example/old.example/app",
		"git@old.example/app", "old.example.org/app", "old.example:5000/app", "host: old.example", "${HOST:-old.example}", "quay.example/teams/app", "\x00 old.example/app",
	} {
		if got := rewritten(t, text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestRewriteRegistryInUTF16(t *testing.T) {
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		encode := func(text string) string {
			var out []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
				out = order.AppendUint16(out, unit)
			}
			return string(out)
		}
		if got := rewritten(t, encode("é: old.example/app\r\n")); got != encode("é: new.example/app\r\n") {
			t.Errorf("%v: got %q", order, got)
		}
	}
}

func TestARuleThatMatchesNothingIsAnError(t *testing.T) {
	r := testReader(t, "files: [{path: /x, content: old.example/app, rewriteRegistry: "+rewriteRules+"}]", nil)
	_, err := firstEntry(t, r)
	layertest.WantError(t, err, "files[0].rewriteRegistry")
	layertest.WantError(t, err, "no image reference in the files starts with quay.example/team")
}
