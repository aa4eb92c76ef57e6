package containerd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// newestVersion is the last configuration version that convert knows.
const newestVersion = 4

// Error is an error in one file.
type Error struct {
	// File is a path, or whatever other name the fragment was given.
	File string
	Err  error
}

func (e *Error) Error() string { return e.File + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Fragment is one file's settings, in the layout of version 2.
type Fragment struct {
	Name     string
	settings table
	imports  []string
}

// Parse reads a file of any configuration version. Its errors are of type *Error.
func Parse(name string, data []byte) (Fragment, error) {
	f := Fragment{Name: name}
	if err := f.parse(data); err != nil {
		return Fragment{}, &Error{name, err}
	}
	return f, nil
}

func (f *Fragment) parse(data []byte) (err error) {
	if f.settings, err = parseTOML(data); err != nil {
		return err
	}
	if value, found := f.settings["version"]; found {
		if version, ok := value.(int64); !ok || version < 1 || version > newestVersion {
			return fmt.Errorf("version must be a number from 1 to %d", newestVersion)
		}
	}
	if err := checkShape(f.settings); err != nil {
		return err
	}
	f.imports, _ = stringList(f.settings["imports"])
	delete(f.settings, "version")
	delete(f.settings, "imports")
	convert(f.settings)
	return checkShape(f.settings)
}

func parseTOML(data []byte) (table, error) {
	t := table{}
	err := toml.Unmarshal(trimBOM(data), &t)
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := at.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	return t, err
}

func trimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// These are the settings that this package looks into. containerd 2 panics on several of them if they have another type.
var (
	tableKeys = []key{
		{"plugins"}, {"plugins", "*"}, cri("cni"), cri("containerd"), cri("containerd", "runtimes"),
		cri("containerd", "runtimes", "*"), cri("containerd", "runtimes", "*", "options"),
		cri("registry"), cri("registry", "mirrors"), cri("registry", "mirrors", "*"),
		cri("registry", "configs"), cri("registry", "configs", "*"), cri("registry", "configs", "*", "tls"),
	}
	listKeys   = []key{{"imports"}, {"disabled_plugins"}, {"required_plugins"}, cri("registry", "mirrors", "*", "endpoint")}
	stringKeys = []key{
		cri("sandbox_image"), cri("cni", "bin_dir"), cri("registry", "config_path"),
		cri("containerd", "default_runtime_name"), cri("containerd", "snapshotter"),
		cri("registry", "configs", "*", "auth", "password"), // containerd's own message would show it
	}
)

func checkShape(t table) error {
	for _, kind := range []struct {
		name string
		keys []key
		fits func(any) bool
	}{
		{"a table", tableKeys, func(v any) bool { _, ok := v.(table); return ok }},
		{"a list of strings", listKeys, func(v any) bool { _, ok := stringList(v); return ok }},
		{"a string", stringKeys, func(v any) bool { _, ok := v.(string); return ok }},
	} {
		for _, pattern := range kind.keys {
			for _, k := range match(t, nil, pattern) {
				if !kind.fits(get[any](t, k)) {
					return fmt.Errorf("%s must be %s", k, kind.name)
				}
			}
		}
	}
	return nil
}

// match returns the keys of t that fit a pattern, in which "*" is any name.
func match(t table, at, pattern key) (found []key) {
	if len(pattern) == 0 {
		return []key{at}
	}
	for _, name := range names(t) {
		if pattern[0] == "*" || pattern[0] == name {
			next, _ := t[name].(table)
			found = append(found, match(next, at.child(name), pattern[1:])...)
		}
	}
	return found
}

// Read returns a node's fragments in the order of the merge: DefaultsPath, ConfigPath, and then imports in
// containerd's order. DropInDir is read even if ConfigPath does not import it.
func Read(files FS) ([]Fragment, error) {
	var fragments []Fragment
	var pending []string
	for _, name := range []string{DefaultsPath, ConfigPath} {
		f, err := readFragment(files, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		fragments = append(fragments, f)
		pending = append(f.resolveImports(files, path.Dir(ConfigPath)), pending...)
	}
	pending = append(pending, glob(files, DropInDir+"/*.toml")...)

	// The output of "containerd config dump" on 1.7 imports every file that went into it.
	seen := map[string]bool{DefaultsPath: true, ConfigPath: true, MergedPath: true, MergedLink: true}
	for i := 0; i < len(pending); i++ {
		name := pending[i]
		if seen[name] {
			continue
		}
		seen[name] = true
		f, err := readFragment(files, name)
		if err != nil {
			return nil, err
		}
		fragments = append(fragments, f)
		pending = append(pending, f.resolveImports(files, path.Dir(name))...)
	}
	return fragments, nil
}

func readFragment(files FS, name string) (Fragment, error) {
	data, err := files.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return Fragment{}, &Error{name, fmt.Errorf("it is imported, but the %w", fs.ErrNotExist)}
	}
	if err != nil {
		return Fragment{}, &Error{name, err}
	}
	return Parse(name, data)
}

func (f Fragment) resolveImports(files FS, dir string) (paths []string) {
	for _, name := range f.imports {
		if !path.IsAbs(name) {
			name = path.Join(dir, name)
		}
		paths = append(paths, glob(files, path.Clean(name))...)
	}
	return paths
}

// glob returns a path without "*" as it is, whether or not it exists.
func glob(files FS, pattern string) (paths []string) {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	for _, dir := range glob(files, path.Dir(pattern)) {
		for _, name := range files.Names(dir) {
			if ok, _ := path.Match(path.Base(pattern), name); ok {
				paths = append(paths, path.Join(dir, name))
			}
		}
	}
	return paths
}
