package osv

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	"github.com/nodebake/nodebake/internal/testenv"
)

var sudo = Package{trixie, "sudo"}

func writeFiles(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir
}

func load(t *testing.T, paths ...string) (*Database, error) {
	var sources []Source
	for _, path := range paths {
		sources = append(sources, Source{Name: "data", Path: path})
	}
	return Load(t.Context(), sources, map[Package]bool{sudo: true})
}

func idsOf(db *Database) string {
	var ids []string
	for _, a := range db.Of(sudo) {
		ids = append(ids, strings.TrimPrefix(a.ID, "DEBIAN-"))
	}
	return strings.Join(ids, " ")
}

func TestEveryShapeOfData(t *testing.T) {
	record := func(id string) []byte { return fakeosv.Debian(id, "sudo", "2").JSON() }
	newest := fakeosv.Debian("OTHER", "bash", "2")
	newest.Modified = "2026-05-06T07:08:09.123456Z"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(record("UTF16"))
	check(t, err)
	dir := writeFiles(t, map[string][]byte{
		"a.json":           record("A"),
		"deep/er/B.JSON":   record("B"),
		"bom.json":         append([]byte("\ufeff"), bytes.ReplaceAll(record("BOM"), []byte(","), []byte(",\r\n"))...),
		"utf16.json":       utf16,
		"list.json":        fmt.Appendf(nil, "[%s, %s]", record("L1"), record("L2")),
		"reply.json":       fmt.Appendf(nil, `{"vulns": [%s]}`, record("REPLY")),
		"later.json":       bytes.Replace(record("LATER"), []byte(`"ranges"`), []byte(`"new_field": 1, "ranges"`), 1),
		"Debian/all.zip":   fakeosv.Zip(t, fakeosv.Debian("ZIP", "sudo", "2"), newest),
		"index/vulns.json": []byte(`[{"id": "A", "modified": "2030-01-01T00:00:00Z"}]`),
		"README.md":        []byte("text"),
		"._a.json":         []byte("\x00\x05"),
		".git/x.json":      []byte("{"),
	})
	db, err := load(t, dir)
	check(t, err)
	if got := idsOf(db); got != "A B BOM L1 L2 LATER REPLY UTF16 ZIP" || !db.Covers(trixie) || db.Covers(Go) {
		t.Errorf("got %s", got)
	}
	// This is the command in the docs.
	sum := testenv.Output(t, "sh", "-c", `cd "$0"; find * -iname '*.json' ! -name '.*' -o -iname '*.zip' | LC_ALL=C sort | xargs sha256sum | sha256sum`, dir)
	want := Data{Name: "data", SHA256: sum[:64], Records: 10, Modified: time.Date(2026, 5, 6, 7, 8, 9, 123456000, time.UTC)}
	if db.Data[0] != want {
		t.Errorf("got %+v, want %+v", db.Data[0], want)
	}
	for name, want := range map[string]string{"a.json": "A", "Debian/all.zip": "ZIP"} {
		db, err := load(t, filepath.Join(dir, name))
		check(t, err)
		content, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		if idsOf(db) != want || db.Data[0].SHA256 != fmt.Sprintf("%x", sha256.Sum256(content)) {
			t.Errorf("%s: got %s, %+v", name, idsOf(db), db.Data)
		}
	}
}

func TestTheLatestRevisionOfARecordCounts(t *testing.T) {
	revision := func(id, source, modified, withdrawn string) fakeosv.Record {
		r := fakeosv.Debian(id, source, "2")
		r.Modified, r.Withdrawn = modified, withdrawn
		return r
	}
	const before, after = "2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"
	older := fakeosv.Dir(t, revision("GONE", "sudo", before, ""), revision("MOVED", "sudo", before, ""), revision("STAYS", "bash", before, ""))
	newer := fakeosv.Dir(t, revision("GONE", "sudo", after, after), revision("MOVED", "bash", after, ""), revision("STAYS", "sudo", after, ""))
	for _, order := range [][]string{{older, newer}, {newer, older}, {newer, newer}} {
		db, err := load(t, order...)
		check(t, err)
		if got := idsOf(db); got != "STAYS" {
			t.Errorf("got %s", got)
		}
	}
}

func TestBadDataIsAnError(t *testing.T) {
	good := fakeosv.Debian("A", "sudo", "2")
	archive := fakeosv.Zip(t, good)
	flipped := bytes.Clone(archive)
	flipped[60] ^= 1
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"cut.json":     {good.JSON()[:40], "cut.json: it is not valid JSON"},
		"empty.json":   {nil, "empty.json: it is not valid JSON"},
		"no-id.json":   {[]byte(`{"affected": []}`), "no-id.json: a record has no id"},
		"number.json":  {bytes.Replace(good.JSON(), []byte(`"2"`), []byte("2"), 1), "the record DEBIAN-A does not follow the OSV schema"},
		"mapping.json": {[]byte(`{"id": "A", "affected": {"package": {}}}`), "the record A does not follow the OSV schema"},
		"cut.zip":      {archive[:len(archive)/2], "cut.zip: zip: not a valid zip file"},
		"flipped.zip":  {flipped, "flipped.zip/DEBIAN-A.json: "},
	} {
		_, err := load(t, writeFiles(t, map[string][]byte{name: c.content, "good.json": good.JSON()}))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	dir := writeFiles(t, map[string][]byte{"page": []byte("<html>Sign in</html>"), "cut": archive[:50], "none.zip": fakeosv.Zip(t), "other/x.json": []byte("{}")})
	for name, want := range map[string]string{
		"page": "not valid JSON", "cut": "not a valid zip file", "none.zip": "no OSV record", "other": "no OSV record",
	} {
		if _, err := load(t, filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
