package schema

import (
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/disks"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// diskSetup and fileSystem only validate overwrite and replace_fs, because the agent overwrites no data.
func (p *parser) diskSetup(v value) []disks.Partitioning {
	var all []disks.Partitioning
	for _, e := range p.entries(v) {
		d := disks.Partitioning{Device: e.Name}
		p.mapping(e, keys{
			"table_type": p.setText(&d.TableType),
			"overwrite":  p.setBool(new(bool)),
			"layout":     func(v value) { d.Layout, d.Remove = p.layout(v) },
		})
		if d.TableType != "" && d.TableType != "gpt" && d.TableType != "mbr" {
			p.fail(e, "want the table_type gpt or mbr")
		}
		p.checkEntry(e, d.Check())
		all = append(all, d)
	}
	return all
}

func (p *parser) checkEntry(v value, err error) {
	if err != nil {
		p.fail(v, err.Error())
	}
}

func (p *parser) layout(v value) (layout []disks.Partition, remove bool) {
	if v.IsList() {
		return listOf(p, v, p.partition), false
	}
	whole, isBool := v.Bool()
	word, _ := v.Scalar()
	remove = strings.EqualFold(word, "remove")
	if !isBool && !remove {
		p.fail(v, "want true, false, remove or a list of partitions")
	}
	if whole {
		layout = []disks.Partition{{Percent: 100}}
	}
	return layout, remove
}

// partition reads PERCENT or [PERCENT, TYPE]. The type is taken as it is written, since it is hexadecimal even if YAML sees a number.
func (p *parser) partition(v value) disks.Partition {
	var fields []string
	p.setList(&fields)(v)
	if v.IsList() && len(fields) != 2 {
		p.fail(v, "want a percentage, or a list of a percentage and a partition type")
	}
	fields = append(fields, "", "")
	percent, _ := strconv.ParseFloat(fields[0], 64) // Check refuses 0
	return disks.Partition{Percent: percent, Type: fields[1]}
}

var partitionChoice = lazyregexp.New(`^(|auto|any|none|[0-9]+)$`)

func (p *parser) fileSystem(v value) disks.FileSystem {
	var f disks.FileSystem
	p.mapping(v, keys{
		"device":     p.setText(&f.Device),
		"label":      p.setText(&f.Label),
		"filesystem": p.setText(&f.Type),
		"partition":  func(v value) { f.Partition = p.partitionChoice(v) },
		"overwrite":  p.setBool(new(bool)),
		"replace_fs": p.setText(new(string)),
		"extra_opts": func(v value) {
			p.setList(&f.ExtraOpts)(v)
			if !v.IsList() {
				f.ExtraOpts = strings.Fields(f.ExtraOpts[0])
			}
		},
		"cmd": func(v value) { f.Command = p.command(v) },
	})
	if v.IsMapping() {
		p.checkEntry(v, f.Check())
	}
	return f
}

func (p *parser) partitionChoice(v value) string {
	choice := strings.ToLower(p.text(v))
	if choice == "auto|any" { // Cluster API documents it as a value
		return "auto"
	}
	if !partitionChoice.MatchString(choice) {
		p.refuse(v, "want a partition's number, auto, any or none")
	}
	return choice
}

func (p *parser) mount(v value) disks.Mount {
	m := p.mountFields(v)
	if err := m.Check(); err != nil {
		p.refuse(v, err.Error())
	}
	return m
}

func (p *parser) mountFields(v value) disks.Mount {
	fields := listOf(p, v, p.text)
	if v.IsList() && (len(fields) == 0 || len(fields) > 6) {
		p.fail(v, "want one to six fields, as in fstab")
	}
	// A field that is null or left out is "".
	fields = append(fields, "", "", "", "")
	return disks.Mount{Source: fields[0], Target: fields[1], Type: fields[2], Options: fields[3]}
}

func (p *parser) mountDefaults(v value) disks.Mount {
	m := p.mountFields(v)
	if m.Target == "None" { // as cloud-init's example spells null
		m.Target = ""
	}
	return disks.Mount{Target: m.Target, Type: m.Type, Options: m.Options}
}

func (p *parser) deviceAliases(v value) map[string]string {
	aliases := map[string]string{}
	for _, e := range p.entries(v) {
		aliases[e.Name] = p.text(e)
	}
	return aliases
}
