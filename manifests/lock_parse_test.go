package manifests

import (
	"strings"
	"testing"
)

func TestCorruptLocksNameTheCause(t *testing.T) {
	lock := readFile(t, fixtures+"recipe.lock")
	for _, c := range [][3]string{
		{`  "kind"`, "<<<<<<< HEAD\n  \"kind\"", "line 3: this is the marker of a merge conflict"},
		{`"Lock",`, `"Lock"`, "line 4: invalid character"},
		{`"containerd": "2.3.7"`, `"containerd": 2.3`, "line 6: runtime.containerd: a JSON number"},
		{`"runc"`, `"rnuc"`, `line 7: unknown key "rnuc"; did you mean "runc"?`},
		{`"runc"`, `"signature"`, `line 7: unknown key "signature"; it is misspelt`},
		{`"runc"`, `"arch"`, `unknown key "arch"; it is misspelt or misplaced`},
		{`"sha256": "`, `"sha256": "../`, "SHA-256"},
		{`"runc"`, `"containerd": "2.1.5", "runc"`, `line 7: duplicate key "containerd"`},
		{`"sha256": "`, `"SHA256": "", "sha256": "`, `duplicate key "sha256"`},
		{`"Lock"`, `"Manifest"`, `kind "Manifest"`},
	} {
		_, err := ParseLock([]byte(strings.Replace(lock, c[0], c[1], 1)))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v, want %s", c[1], err, c[2])
		}
	}
}
