package bootfiles

import (
	"path"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// unitDirs are in the order in which systemd searches them.
var unitDirs = []string{"/etc/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system"}

// maxUnit is more than any unit file has.
const maxUnit = 1 << 20

// addUnit adds the programs that start a unit, and those of the units that it pulls in. It evaluates no conditions.
func (f *finder) addUnit(name string) {
	if f.seenUnits[name] {
		return
	}
	f.seenUnits[name] = true
	p := f.search(name, unitDirs)
	if prefix, _, isInstance := strings.Cut(name, "@"); p == "" && isInstance {
		p = f.search(prefix+"@"+path.Ext(name), unitDirs)
	}
	if p == "" {
		return
	}
	unit := f.view.Stat(p)
	if unit == nil || unit.Type != tree.File || unit.Size == 0 {
		return // it is masked
	}
	f.readUnit(unit)
	// An alias, such as default.target, also has the directories of the unit's own name.
	for _, own := range []string{name, path.Base(unit.Path)} {
		for _, dir := range unitDirs {
			f.addUnitDirs(path.Join(dir, own))
		}
	}
	if service, ok := strings.CutSuffix(name, ".socket"); ok {
		f.addUnit(service + ".service")
	}
}

func (f *finder) addUnitDirs(stem string) {
	for _, link := range f.matchIn(stem+".d", "*.conf") {
		if dropIn := f.unseen(link); dropIn != nil {
			f.readUnit(dropIn)
		}
	}
	for _, suffix := range []string{".requires", ".wants"} {
		for _, link := range f.view.ReadDir(stem + suffix) {
			f.addUnit(path.Base(link.Path))
		}
	}
}

func (f *finder) readUnit(e *tree.Entry) {
	if e.Type != tree.File || e.Size > maxUnit {
		return
	}
	text, err := e.ReadAll()
	f.fail(err)
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", " ")) {
		key, value, _ := strings.Cut(line, "=")
		words := strings.Fields(value)
		switch strings.TrimSpace(key) {
		case "Requires", "Wants":
			for _, name := range words {
				f.addUnit(name)
			}
		case "ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost":
			if len(words) > 0 {
				f.addProgram(strings.Trim(words[0], `@-:+!|"'`))
			}
		}
	}
}
