//go:build e2e && slow && linux

package build

import "testing"

func TestDamageLeavesTheCacheByNoWay(t *testing.T) {
	p := damageProject(t, siteFiles+"run: [{script: tr a-z A-Z </opt/site/motd >/etc/derived}]\n")
	for _, step := range []struct {
		name, flags string
		damage      func(p project)
	}{
		{"the sandbox's root", "", func(p project) {
			p.sh("rm -r $(grep -l 'THE TEXT OF A CACHED' cache/v1/trees/*/data | xargs -n1 dirname)")
			p.damage("trees/*/data", "the text of a cached file")
		}},
		{"a bundle", "--format bundle --checksums", func(p project) { p.damage("trees/*/data", "the text of a cached file") }},
		{"everything at once", "--format raw,bundle --checksums", func(p project) {
			p.damage("trees/*/data", "")
			p.damage("blobs/*", "")
			p.damage("outputs/*", "")
		}},
	} {
		t.Run(step.name, func(t *testing.T) {
			p := project{t, p.dir}
			p.sh("rm -rf sound; nodebake build --cache cache -o sound " + step.flags)
			step.damage(p)
			p.wantRepaired(step.flags)
		})
	}
}
