package manifests

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

const (
	// stockPrefix marks a stock recipe in extends.
	stockPrefix = "stock:"
	// settingPrefix and a setting's path stand in a Problem's File.
	settingPrefix = "--set "

	maxExtendsDepth = 8
	maxExtendsFiles = 32
)

// recipeFile says what goes into an image. It may leave to the recipes that it extends what they say already.
type recipeFile struct {
	// Extends names the recipes that this one is laid over, in order: each a path, or a stock recipe such as stock:worker.
	Extends []string `json:"extends,omitempty" yamldoc:"single"`
	// Drop names what to leave out of those, such as base.kernelArgs, base.packages[jq] or files[/etc/motd].
	Drop []string `json:"drop,omitempty" yamldoc:"single"`
	Recipe
}

// assembly makes one recipe of a file, those that it extends, and settings.
type assembly struct {
	checker
	stack *yamldoc.Stack
	// seen has every file that was opened, and open those whose bases are being read.
	seen, open []origin
	// lineages has, for each file's layer, that layer and those of all that the file extends.
	lineages []map[int]bool
}

// assemble returns the recipe with its defaults. Of its faults it reports only those that keep it from being put together.
func assemble(from origin, doc *yamldoc.Document, settings []string) (*Recipe, error) {
	a := &assembly{checker: checker{source: &source{}}}
	a.stack = yamldoc.NewStack[Recipe](a.nameItem)
	a.addFile(from, doc)
	if err := a.err(); err != nil {
		return nil, err
	}
	a.source.start = doc.Start()
	a.source.start.Layer = len(a.source.origins) - 1
	for _, text := range settings {
		a.addSetting(text)
	}
	if p := a.stack.TooLarge(); p != nil {
		a.problems = append(a.problems, Problem{File: from.name, Message: "with all that it extends: " + p.Message})
	}
	if err := a.err(); err != nil {
		return nil, err
	}
	r := a.decode(from.dir)
	if len(a.source.origins) > 1 && from.dir != "" {
		a.rebasePaths(r)
		r = a.decode(from.dir)
	}
	return r, nil
}

func (a *assembly) decode(dir string) *Recipe {
	file := &recipeFile{Recipe: Recipe{Dir: dir, source: a.source}}
	a.source.fields = a.stack.Decode(file)
	file.setDefaults()
	return &file.Recipe
}

// addFile lays a file on the stack, after those that it extends.
func (a *assembly) addFile(from origin, doc *yamldoc.Document) {
	var file recipeFile
	own := checker{source: &source{origins: []origin{from}, start: doc.Start(), fields: doc.Decode(&file, nil)}}
	defer func() { a.problems = append(a.problems, own.problems...) }()
	for _, p := range own.source.fields.Problems {
		if key, _, _ := strings.Cut(p.Field, "["); key == "extends" || key == "drop" {
			own.problems = append(own.problems, own.source.problem(p))
		}
	}
	// A later layer would hide a base's wrong kind or version.
	if file.setDefaults(); len(a.open) > 0 && !own.isOtherKind(file.Kind, KindImage) {
		own.header(file.APIVersion, file.Kind, KindImage)
	}

	a.seen, a.open = append(a.seen, from), append(a.open, from)
	lineage := map[int]bool{}
	for i, name := range file.Extends {
		if field := own.itemField("extends", i); own.required(field, name) {
			if err := a.addBase(from, name, lineage); err != nil {
				own.add(field, "%v", safeurl.Error(err, name))
			}
		}
	}
	a.open = a.open[:len(a.open)-1]

	if len(a.problems)+len(own.problems) > 0 {
		return // what is to be dropped may be in a file that was not read
	}
	a.drop(&own, file.Drop, lineage)
	layer := len(a.source.origins)
	lineage[layer] = true
	a.source.origins, a.lineages = append(a.source.origins, from), append(a.lineages, lineage)
	a.stack.Add(doc, layer, "extends", "drop")
}

// drop finds all the paths before it removes any, so that an index counts the list as the bases have it.
// The stack may also hold files that this one knows nothing of, and it must take nothing from those.
func (a *assembly) drop(own *checker, paths []string, bases map[int]bool) {
	if len(paths) > 0 && len(bases) == 0 {
		own.add("drop", "needs extends: there is nothing to drop from")
		return
	}
	var unwanted []yamldoc.Selection
	for i, path := range paths {
		found, err := a.stack.Select(path)
		if at := slices.IndexFunc(found.Layers, func(layer int) bool { return !bases[layer] }); at >= 0 {
			err = fmt.Errorf("%s has written here too, and this file does not extend it; name single items, or move this to the recipe that extends both",
				a.source.origins[found.Layers[at]].name)
		}
		if err != nil {
			own.add(own.itemField("drop", i), "%v", safeurl.Error(err, path))
		} else {
			unwanted = append(unwanted, found)
		}
	}
	for _, found := range unwanted {
		found.Remove()
	}
}

// itemField returns the field of an item of a list whose only item may be written without brackets.
func (c *checker) itemField(list string, i int) string {
	if field := yamldoc.Index(list, i); c.source.fields.Given(field) || c.failed(field) {
		return field
	}
	return list
}

// addBase returns what is wrong with the name. The faults inside the file are reported as its own.
// The base's lineage is added to the child's.
func (a *assembly) addBase(child origin, name string, lineage map[int]bool) error {
	base, err := locateBase(child, name)
	if err != nil {
		return err
	}
	same := func(o origin) bool { return o.dir == base.dir && filepath.Base(o.name) == filepath.Base(base.name) }
	defer func() {
		if layer := slices.IndexFunc(a.source.origins, same); layer >= 0 {
			maps.Copy(lineage, a.lineages[layer])
		}
	}()
	switch at := slices.IndexFunc(a.open, same); {
	case at >= 0:
		var chain []string
		for _, o := range a.open[at:] {
			chain = append(chain, o.name)
		}
		return fmt.Errorf("a cycle: %s extends %s", strings.Join(chain, " extends "), base.name)
	case slices.ContainsFunc(a.seen, same):
		return nil // two bases share this one, whose scripts must not run twice
	case len(a.open) > maxExtendsDepth:
		return fmt.Errorf("recipes extend each other more than %d deep", maxExtendsDepth)
	case len(a.seen) > maxExtendsFiles:
		return fmt.Errorf("a recipe may extend %d others in all", maxExtendsFiles)
	}
	data, err := readBase(base)
	if err != nil {
		return err
	}
	if doc, problem := yamldoc.Parse(data); problem != nil {
		a.problems = append(a.problems, problemIn(base.name, *problem))
	} else {
		a.addFile(base, doc)
	}
	return nil
}

func locateBase(child origin, name string) (origin, error) {
	switch {
	case strings.HasPrefix(name, stockPrefix):
		return origin{name: name}, nil
	case strings.Contains(name, "://"):
		return origin{}, errors.New("want a local path, not a URL")
	case child.dir == "":
		return origin{}, errors.New("only a recipe that is read from a file can extend another file")
	}
	full, shownAs := name, name
	if !filepath.IsAbs(name) {
		full, shownAs = filepath.Join(child.dir, name), filepath.Join(filepath.Dir(child.name), name)
	}
	switch info, err := os.Stat(full); {
	case errors.Is(err, fs.ErrNotExist) && slices.Contains(StockNames(), name):
		return origin{}, fmt.Errorf("%s does not exist; for the stock recipe, write %s", full, stockPrefix+name)
	case errors.Is(err, fs.ErrNotExist):
		return origin{}, fmt.Errorf("%s does not exist", full)
	case err != nil:
		return origin{}, err
	case !info.Mode().IsRegular():
		return origin{}, fmt.Errorf("%s is not a file", full)
	}
	dir, err := realFolder(filepath.Dir(full))
	return origin{name: shownAs, dir: dir}, err
}

func readBase(base origin) ([]byte, error) {
	if base.dir == "" {
		return Stock(strings.TrimPrefix(base.name, stockPrefix))
	}
	return readLimited(filepath.Join(base.dir, filepath.Base(base.name)))
}

func (a *assembly) addSetting(text string) {
	from := origin{name: strings.TrimSpace(settingPrefix), isSetting: true}
	setting, err := yamldoc.ParseSetting(text)
	if err == nil {
		from.name = settingPrefix + safeurl.Sprintf("%s", setting.Path)
		from.dir, err = realFolder(".")
	}
	a.source.origins = append(a.source.origins, from)
	if err == nil {
		err = a.stack.Set(setting, len(a.source.origins)-1)
	}
	if err != nil {
		a.problems = append(a.problems, Problem{File: from.name, Message: safeurl.Text(err.Error(), setting.Path)})
	}
}

// rebasePaths makes every relative path start from the recipe's own folder. The
// checks know which fields are paths, so a new one needs no mention here.
func (a *assembly) rebasePaths(r *Recipe) {
	c := recipeChecker{checker: checker{source: a.source}, locals: map[string]string{}}
	c.recipe(r)
	for field, name := range c.locals {
		if c.failed(field) {
			continue // decoding must find the same fault again
		}
		dir := a.source.originOf(field).dir
		if relative, err := filepath.Rel(r.Dir, filepath.Join(dir, name)); err == nil && dir != r.Dir && !filepath.IsAbs(name) {
			a.stack.Rewrite(a.source.fields, field, relative)
		}
	}
}

func (s *source) originOf(field string) origin {
	at, _ := s.fields.Locate(field)
	return s.origins[at.Layer]
}

// folderOf says, for a message, where a field's relative path starts.
func (s *source) folderOf(field string) string {
	switch from := s.originOf(field); {
	case from.isSetting:
		return "the working folder"
	case from != s.origins[s.start.Layer]:
		return "the folder of " + from.name
	}
	return "the recipe's folder"
}
