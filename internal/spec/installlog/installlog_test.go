package installlog

import (
	"fmt"
	"testing"
)

func TestSourcesHiddenInBuiltUsing(t *testing.T) {
	for _, test := range []struct{ name, version, source, builtUsing, static, want string }{
		{"linux-image-6.12.48+deb13-amd64", "6.12.48-1", "linux-signed-amd64 (6.12.48+1)", "linux (= 6.12.48-1)", "", "linux  []"},
		{"linux-image-6.1.0-amd64", "6.1.1-1~deb11u1", "linux-signed-6.1-amd64 (6.1.1+1)", "linux-6.1 (= 6.1.1-1~deb11u1)", "",
			"linux-6.1  []"},
		{"grub-efi-amd64-signed", "1+2.12+9", "", "grub2 (= 2.12-9)", "", "grub2 2.12-9 []"},
		{"shim-signed", "1.47+15.8-1", "shim-signed (1.47)", "gnu-efi (= 3), shim (= 15.8-1)", "", "shim 15.8-1 [{gnu-efi 3}]"},
		{"linux-image-amd64", "6.12.48-1", "linux-signed-amd64 (6.12.48+1)", "", "", "linux-signed-amd64 6.12.48+1 []"},
		{"runc", "1.1", "", "runc-helper (= 1), golang-1.24 (= 1.24.4-1)", "", "  [{runc-helper 1} {golang-1.24 1.24.4-1}]"},
		{"sqv", "1.3", "rust-sequoia-sqv", "rustc (= 1.85)", "rust-anyhow (= 1:1.0), rustc (= 1.85)",
			"rust-sequoia-sqv  [{rustc 1.85} {rust-anyhow 1:1.0}]"},
	} {
		p := WithBuiltUsing(Package(test.name, test.version, "amd64", test.source), test.builtUsing, test.static)
		if got := fmt.Sprintf("%s %s %v", p.Source, p.SourceVersion, p.BuiltUsing); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
