package manifests

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// LoadRecipe reads the recipe at path as ParseRecipe does, over the files that it
// extends. It sets its Dir, and also checks that the local files that it names exist.
// Each setting is PATH=VALUE or PATH+=VALUE, as the CLI's --set takes it.
func LoadRecipe(path string, settings ...string) (*Recipe, error) {
	doc, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	return loadRecipe(path, doc, settings)
}

// ParseRecipe decodes and validates a recipe in YAML or JSON, and fills in its
// defaults. It may extend only stock recipes. The name is for messages. The error
// is a *ValidationError.
func ParseRecipe(name string, data []byte) (*Recipe, error) {
	doc, err := parseDocument(name, data)
	if err != nil {
		return nil, err
	}
	return decodeRecipe(origin{name: name}, doc, nil)
}

// ParseNodeConfig decodes and validates a node config in YAML or JSON, and fills
// in its defaults. The name is for messages. The error is a *ValidationError,
// which is safe to log: it quotes no value from the config.
func ParseNodeConfig(name string, data []byte) (*NodeConfig, error) {
	doc, err := parseDocument(name, data)
	if err != nil {
		return nil, err
	}
	return decodeNodeConfig(name, doc)
}

// ValidateFile checks the recipe or node config at path. It returns KindImage or
// KindNode as soon as it knows which the file is, so also with most errors.
// The settings are those of LoadRecipe.
func ValidateFile(path string, settings ...string) (kind string, err error) {
	doc, err := readDocument(path)
	if err != nil {
		return "", err
	}
	switch kind = kindOf(doc); kind {
	case KindImage:
		_, err = loadRecipe(path, doc, settings)
	case KindNode:
		if len(settings) > 0 {
			return kind, invalid(path, yamldoc.Problem{Message: "this is a node config, and --set is for recipes"})
		}
		_, err = decodeNodeConfig(path, doc)
	default:
		at, ok := doc.Decode(&Recipe{}, nil).Locate("kind")
		if !ok {
			at = doc.Start()
		}
		return "", invalid(path, yamldoc.Problem{Position: at, Field: "kind",
			Message: "want " + KindImage + " for a recipe or " + KindNode + " for a node config"})
	}
	return kind, err
}

// Validate fills in the defaults and checks the recipe, but not the files that it
// names. It may be called again. The error is a *ValidationError.
func (r *Recipe) Validate() error {
	r.setDefaults()
	c := recipeChecker{checker: checker{source: r.source}}
	c.recipe(r)
	return c.err()
}

// Errorf returns an error about a field such as "images[1]", which starts with the
// field's place in the file if that is known. The format may use %w. It is for
// failures that a valid recipe can meet, and so is not a *ValidationError.
func (r *Recipe) Errorf(field, format string, args ...any) error {
	p := Problem{Field: field}
	if r.source != nil {
		at, ok := r.source.fields.Locate(field)
		if !ok {
			at.Layer = r.source.start.Layer
		}
		p = r.source.problem(yamldoc.Problem{Position: at, Field: field})
	}
	return fmt.Errorf("%s%w", p.prefix(), fmt.Errorf(format, args...))
}

func readDocument(path string) (*yamldoc.Document, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	return parseDocument(path, data)
}

func readLimited(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, safeurl.Error(err, path)
	}
	defer f.Close()
	// The limit matters when a disk image is named by mistake.
	return io.ReadAll(io.LimitReader(f, yamldoc.MaxSize+1))
}

func parseDocument(name string, data []byte) (*yamldoc.Document, error) {
	doc, problem := yamldoc.Parse(data)
	if problem != nil {
		return nil, invalid(name, *problem)
	}
	return doc, nil
}

func invalid(name string, p yamldoc.Problem) error {
	return &ValidationError{Problems: []Problem{problemIn(name, p)}}
}

func loadRecipe(path string, doc *yamldoc.Document, settings []string) (*Recipe, error) {
	dir, err := realFolder(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("finding the folder of %s: %w", path, err)
	}
	return decodeRecipe(origin{name: path, dir: dir}, doc, settings)
}

// realFolder follows links, so that a ".." that is joined to the result leads where it does in a shell.
func realFolder(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		working, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = working + string(filepath.Separator) + dir
	}
	return filepath.EvalSymlinks(dir)
}

// decodeRecipe looks for the recipe's local files only if it has a folder.
func decodeRecipe(from origin, doc *yamldoc.Document, settings []string) (*Recipe, error) {
	r, err := assemble(from, doc, settings)
	if err != nil {
		return nil, err
	}
	c := recipeChecker{checker: checker{source: r.source}, dir: r.Dir}
	if !c.isOtherKind(r.Kind, KindImage) {
		c.decodingProblems()
		if !r.source.fields.Given("base") {
			c.add("base", "is required, such as {distro: %s, release: %s}", defaultDistro, defaultRelease)
		}
		c.recipe(r)
	}
	if err := c.err(); err != nil {
		return nil, err
	}
	return r, nil
}

func decodeNodeConfig(name string, doc *yamldoc.Document) (*NodeConfig, error) {
	n := &NodeConfig{}
	c := nodeChecker{checker{source: &source{origins: []origin{{name: name}}, start: doc.Start(), fields: doc.Decode(n, nil)}}}
	n.setDefaults()
	if !c.isOtherKind(n.Kind, KindNode) {
		c.decodingProblems()
		c.config(n)
	}
	if err := c.err(); err != nil {
		return nil, err
	}
	return n, nil
}

// kindOf goes by the keys when the document does not say. It returns "" if they do not tell either.
func kindOf(doc *yamldoc.Document) string {
	if kind := doc.TopLevel()["kind"]; kind != "" {
		return kind
	}
	asRecipe := doc.Decode(&recipeFile{}, nil)
	asNode := doc.Decode(&NodeConfig{}, nil)
	recipeKeys, nodeKeys := 0, 0
	for key := range doc.TopLevel() {
		if _, ok := asRecipe.Locate(key); ok {
			recipeKeys++
		}
		if _, ok := asNode.Locate(key); ok {
			nodeKeys++
		}
	}
	switch {
	case recipeKeys > nodeKeys:
		return KindImage
	case nodeKeys > recipeKeys:
		return KindNode
	}
	return ""
}
