package chroot

import (
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

func TestScriptFindsTheHostsPasswordsThroughALink(t *testing.T) {
	p, o := layertest.Plan(t, "", map[string]string{"passwords": "machine apt.test login me password hunter2"}), layertest.Offline(t)
	t.Setenv("NODEBAKE_APT_AUTH_FILE", p.Recipe.Dir+"/passwords")
	client, err := debian.NewClient(p, o)
	layertest.Must(t, err)
	below := layertest.Stack(t, "base", layertest.Text("/etc/apt/auth.conf", "the image's"), layertest.Text("/boot/vmlinuz-6", ""))
	launcher := Launcher{Plan: p, Cache: o.Cache, Apt: client}
	view, options, err := launcher.prepare(t.Context(), &Chroot{input: t.TempDir()}, below, Options{Network: true})
	layertest.Must(t, err)
	if link := view.Lstat(apt.PasswordsLink); link == nil || !strings.Contains(string(options.Files[link.Target]), "hunter2") {
		t.Errorf("%s is %+v", apt.PasswordsLink, link)
	}
}
