package bootfiles

import (
	"bytes"
	"debug/elf"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// programDirs is systemd's search path.
var programDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"}

// maxHeader bounds a script's first line, a loader's path and a note.
const maxHeader = 8 << 10

// soname finds the libraries in a .note.dlopen, which is JSON. See systemd's "ELF dlopen metadata".
var soname = regexp.MustCompile(`lib[\w.+-]+\.so[.\d]*`)

// addProgram adds a program or a library, and what must be loaded with it. A file that is neither needs nothing more.
func (f *finder) addProgram(name string) {
	p := f.search(name, programDirs)
	if p == "" {
		return
	}
	e := f.unseen(p)
	if e == nil || e.Type != tree.File {
		return
	}
	if e.Size < largeProgram {
		f.found = append(f.found, e.Path)
	} else {
		f.large = append(f.large, e.Path)
	}
	for _, needed := range f.needs(e) {
		f.addProgram(needed)
	}
}

// needs returns a script's interpreter, or a binary's loader and libraries.
func (f *finder) needs(e *tree.Entry) (needed []string) {
	content, err := e.Open()
	if err != nil {
		f.fail(err)
		return nil
	}
	defer content.Close()
	// The cache notes a failed read by itself, and the build then fails or starts again.
	if script, ok := bytes.CutPrefix(readHeader(content), []byte("#!")); ok {
		line, _, _ := strings.Cut(string(script), "\n")
		return strings.Fields(line) // with env, the interpreter is the second word
	}
	binary, err := elf.NewFile(content)
	if err != nil {
		return nil
	}
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			needed = append(needed, strings.TrimRight(string(readHeader(segment.Open())), "\x00"))
		}
	}
	runPath, _ := binary.DynString(elf.DT_RUNPATH)
	dirs := slices.Concat(strings.Split(strings.ReplaceAll(strings.Join(runPath, ":"), "$ORIGIN", path.Dir(e.Path)), ":"), f.libraryDirs)
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return !path.IsAbs(dir) })
	libraries, _ := binary.ImportedLibraries()
	if note := binary.Section(".note.dlopen"); note != nil {
		f.optional = append(f.optional, f.searchAll(soname.FindAllString(string(readHeader(note.Open())), -1), dirs)...)
	}
	return append(needed, f.searchAll(libraries, dirs)...)
}

func (f *finder) searchAll(names, dirs []string) (found []string) {
	for _, name := range names {
		if p := f.search(name, dirs); p != "" {
			found = append(found, p)
		}
	}
	return found
}

func readHeader(r io.Reader) []byte {
	header := make([]byte, maxHeader)
	n, _ := io.ReadFull(r, header)
	return header[:n]
}
