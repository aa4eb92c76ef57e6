package layers

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/nodebake/nodebake/internal/build/tree"
)

const unitConfigDir = "/etc/systemd/system"

// maskedByDefault are units that upgrade, ask or scan on their own, none of which a node should.
func maskedByDefault() []string {
	return strings.Fields(`apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service
		systemd-firstboot.service`)
}

// enabledByDefault are networkd, which Debian leaves off, and the units that the layers bring.
func enabledByDefault() []string {
	return append([]string{"systemd-networkd.service"}, installableUnits("base.d", "containerd.d", "kubernetes.d", "agent.d")...)
}

// installableUnits are the units in some asset folders that can be enabled.
func installableUnits(folders ...string) (names []string) {
	for _, folder := range folders {
		for _, f := range assetFiles(folder) {
			if strings.HasSuffix(path.Dir(f.Path), "/systemd/system") && bytes.Contains(f.Data.Bytes, []byte("\n[Install]\n")) {
				names = append(names, path.Base(f.Path))
			}
		}
	}
	return names
}

// unitsStep makes the links that "systemctl enable" and "systemctl mask" would, without running anything.
func (b *baker) unitsStep() step {
	return step{"units", func(_ context.Context, below stack) (*layer, error) {
		view, err := below.view()
		if err != nil {
			return nil, err
		}
		u := &unitLinks{view: view, masked: b.recipe.Units.Mask, done: map[string]bool{}}
		for _, name := range enabledByDefault() {
			if u.isMasked(name) {
				continue
			}
			if err := u.enable(name); err != nil {
				return nil, fmt.Errorf("units: %w", err)
			}
		}
		for i, name := range b.recipe.Units.Enable {
			if err := u.enable(name); err != nil {
				return nil, b.recipe.Errorf(fmt.Sprintf("units.enable[%d]", i), "%w", err)
			}
		}
		if err := b.idleFeatures(u, below); err != nil {
			return nil, err
		}
		for i, name := range b.recipe.Units.Mask {
			if u.find(name) == nil {
				b.log.Warn(b.recipe.Errorf(fmt.Sprintf("units.mask[%d]", i), "the image has no unit %s; masking it anyway", name).Error())
			}
		}
		for _, name := range append(maskedByDefault(), b.recipe.Units.Mask...) {
			if !u.done[name] {
				u.link(name, "/dev/null")
			}
		}
		// These would mount the ESP, start swap found on the disk, and open sshd to the hypervisor.
		for _, generator := range []string{"systemd-gpt-auto-generator", "systemd-ssh-generator"} {
			u.links = append(u.links, tree.NewSymlink("/etc/systemd/system-generators/"+generator, "/dev/null"))
		}
		return (&layer{replaces: true, changeable: true}).with(u.links...)
	}}
}

// unitLinks collects links under /etc/systemd/system; see systemd.unit(5).
type unitLinks struct {
	view   *tree.View
	masked []string
	done   map[string]bool
	links  []tree.Entry
}

func (u *unitLinks) link(name, target string) {
	u.links = append(u.links, tree.NewSymlink(path.Join(unitConfigDir, name), target))
}

func unitDirs() []string {
	return []string{unitConfigDir, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system"}
}

func (u *unitLinks) isMasked(name string) bool {
	e := u.view.Lstat(path.Join(unitConfigDir, name))
	return slices.Contains(u.masked, name) || e != nil && e.Target == "/dev/null"
}

// find returns the file that defines a unit, which for an instance may be its template.
func (u *unitLinks) find(name string) *tree.Entry {
	prefix, _, isInstance := strings.Cut(name, "@")
	for _, candidate := range []string{name, prefix + "@" + path.Ext(name)} {
		for _, dir := range unitDirs() {
			if e := u.view.Stat(path.Join(dir, candidate)); e != nil && e.Type == tree.File {
				return e
			}
		}
		if !isInstance {
			break
		}
	}
	return nil
}

func (u *unitLinks) enable(name string) error {
	if u.done[name] {
		return nil
	}
	u.done[name] = true
	if u.isMasked(name) {
		return fmt.Errorf("%s is masked, so enabling it would do nothing", name)
	}
	file := u.find(name)
	if file == nil {
		return fmt.Errorf("the image has no unit %s", name)
	}
	install, err := u.installSection(name, file)
	if err != nil {
		return err
	}
	prefix, instance, isTemplate := strings.Cut(strings.TrimSuffix(name, path.Ext(name)), "@")
	switch {
	case !isTemplate:
		name = path.Base(file.Path) // an alias enables the unit that it stands for
	case instance == "" && len(install["DefaultInstance"]) == 0:
		return fmt.Errorf("%s is a template; name an instance of it, such as %s@NAME%s", name, prefix, path.Ext(name))
	case instance == "":
		instance = install["DefaultInstance"][0]
		name = prefix + "@" + instance + path.Ext(name)
	}
	expand := strings.NewReplacer("%i", instance, "%p", prefix, "%n", name, "%N", strings.TrimSuffix(name, path.Ext(name)))
	before := len(u.links)
	for _, kind := range [][2]string{{"WantedBy", ".wants"}, {"RequiredBy", ".requires"}, {"UpheldBy", ".upholds"}} {
		for _, other := range install[kind[0]] {
			u.link(path.Base(expand.Replace(other))+kind[1]+"/"+name, file.Path)
		}
	}
	for _, alias := range install["Alias"] {
		u.link(path.Base(strings.Replace(expand.Replace(alias), "@.", "@"+instance+".", 1)), file.Path)
	}
	// Enabling lifts a default mask, which is all that a unit without an [Install] section needs.
	if len(u.links) == before && len(install["Also"]) == 0 && !slices.Contains(maskedByDefault(), name) {
		return fmt.Errorf("%s has no [Install] section that says what wants it, so it cannot be enabled", file.Path)
	}
	for _, also := range install["Also"] {
		if also = expand.Replace(also); !u.isMasked(also) && u.find(also) != nil {
			if err := u.enable(also); err != nil {
				return err
			}
		}
	}
	return nil
}

// installSection reads the [Install] settings of a unit and its drop-ins.
func (u *unitLinks) installSection(name string, file *tree.Entry) (map[string][]string, error) {
	files := []*tree.Entry{file}
	for _, dir := range slices.Backward(unitDirs()) {
		for _, e := range u.view.ReadDir(path.Join(dir, name+".d")) {
			if e.Type == tree.File && strings.HasSuffix(e.Path, ".conf") {
				files = append(files, e)
			}
		}
	}
	settings := map[string][]string{}
	for _, f := range files {
		text, err := f.ReadAll()
		if err != nil {
			return nil, err
		}
		options, err := unit.DeserializeOptions(bytes.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
		for _, o := range options {
			if o.Section != "Install" {
				continue
			}
			words := strings.Fields(strings.ReplaceAll(o.Value, "\\\n", " "))
			if settings[o.Name] = append(settings[o.Name], words...); len(words) == 0 {
				delete(settings, o.Name) // an empty value resets the list
			}
		}
	}
	return settings, nil
}
