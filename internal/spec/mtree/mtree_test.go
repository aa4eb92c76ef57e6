package mtree

import (
	"slices"
	"strings"
	"testing"
)

// sample is a list as this release writes it. Every later one must read it.
const sample = `#mtree
/set type=file mode=0644 uid=0 gid=0
. type=dir mode=0755
a type=dir mode=01777 gid=4
\043\040\012\134\377 size=1 sha256=00 xattr.user.a\075b=dg==
null type=char device=linux,1,3
..
a.b type=link mode=0777 uid=7 link=a/\052
z
`

func sampleEntries() []Entry {
	entries := []Entry{
		{Path: "/", Type: Dir, Mode: 0o755}, {Path: "/a", Type: Dir, Mode: 0o1777, GID: 4},
		{Path: "/a/# \n\\\xff", Type: File, Mode: 0o644, Size: 1, SHA256: "00"}, {Path: "/a/null", Type: CharDevice, Mode: 0o644},
		{Path: "/a.b", Type: Symlink, Mode: 0o777, UID: 7, Target: "a/*"}, {Path: "/z", Type: File, Mode: 0o644},
	}
	entries[2].AddXattr("user.a=b", []byte("v"))
	entries[3].SetDevice(1, 3)
	return entries
}

func readAll(text string) (entries []Entry, err error) {
	for r := NewReader(strings.NewReader(text)); ; {
		e, err := r.Next()
		if e == nil {
			return entries, err
		}
		entries = append(entries, *e)
	}
}

func TestFormat(t *testing.T) {
	var short, long strings.Builder
	w := NewWriter(&short)
	for _, e := range sampleEntries() {
		w.Add(&e)
		long.WriteString(e.String() + " later=keyword\n")
	}
	if err := w.Flush(); err != nil || short.String() != sample {
		t.Errorf("wrote %s, %v", &short, err)
	}
	for _, text := range []string{sample, long.String()} {
		if got, err := readAll(text); err != nil || !slices.Equal(got, sampleEntries()) {
			t.Errorf("read %v, %v from\n%s", got, err, text)
		}
	}
}

func TestBadLists(t *testing.T) {
	for text, want := range map[string]string{
		"b\na\n":   `line 2 of the list of files: "/a" is out of order`,
		"a mode=9": `"mode=9" is not valid`,
		`a\1`:      "broken escape",
		strings.Repeat(strings.Repeat("a", 255)+" type=dir\n", maxPath/256+1): "path is longer",
		strings.Repeat("a", maxLine+1):                                        "too long",
	} {
		if _, err := readAll(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	var p Patterns
	if err := p.AddLines("\ufeff# Why.\r\n/etc/a*/\n\n/opt/x\n"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		"/etc/app": true, "/etc/app/b/c": true, "/opt/x": true, "/opt/xy": false, "/etc": false, "/": false,
	} {
		if p.Match(name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
	if p.Add("etc") == nil || p.Add("/[") == nil {
		t.Error("a bad pattern was taken")
	}
}

// Whatever is read means the same when it is written and read again.
func FuzzReader(f *testing.F) {
	f.Add(sample)
	f.Add("./a/../b type=dir\n..\n..\nc link=\\000")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := readAll(text)
		for _, e := range entries {
			again, err := readAll(e.String() + " \n")
			if err != nil || len(again) != 1 || again[0].Path != e.Path || len(e.Differences(&again[0])) > 0 {
				t.Errorf("%v came back as %v, %v", e, again, err)
			}
		}
	})
}
