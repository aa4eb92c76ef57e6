package ext4_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// generator makes random groups.
type generator struct {
	*rand.Rand
	t           testing.TB
	pack        *os.File // holds content as a cached tree does
	packEnd     int64
	directories []string
	serial      int
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// randomGroups returns groups with every kind of entry, and a directory of crowd names.
func randomGroups(t testing.TB, seed uint64, crowd int) []tree.Group {
	g := &generator{Rand: seeded(seed), t: t, pack: emptyFile(t, 0), directories: []string{"/"}}
	groups := append(rooted(), make([]tree.Group, 3)...)
	add := func(i int, e tree.Entry) { groups[i].Entries = append(groups[i].Entries, &e) }

	deep := "/"
	for range 60 {
		deep = path.Join(deep, g.name()[:4]+"-deep")
		add(g.IntN(len(groups)), tree.NewDir(deep, 0o755))
	}
	g.directories = append(g.directories, deep)
	for i := range groups {
		for link := uint32(1); link < 250; link++ {
			e, names := g.entry(), 1
			if e.Type != tree.Dir && g.IntN(6) == 0 {
				e.LinkID, names = link, 2+g.IntN(3)
			}
			for range names {
				e.Path, e.Shadowed = path.Join(pick(g, g.directories...), g.name()), g.IntN(12) == 0
				add(i, e)
			}
			if e.Type == tree.Dir && !e.Shadowed && len(e.Path) < 2000 {
				g.directories = append(g.directories, e.Path)
			}
		}
	}
	add(1, tree.NewDir("/crowd", 0o755))
	for range crowd {
		add(g.IntN(len(groups)), tree.NewFile("/crowd/"+g.name(), 0o644, nil))
	}
	return groups
}

// name returns a name that no other has, of four bytes or more.
func (g *generator) name() string {
	g.serial++
	name := fmt.Sprintf("%04x-", g.serial)
	for length := pick(g, 0, 8, 31, 32, 33, 64, 255, g.IntN(40), g.IntN(40), g.IntN(256)); len(name) < length; {
		name += pick(g, "a", "Z", ".", " ", "é", "世", "\xff", "\x80")
		name = name[:min(len(name), length)]
	}
	return name
}

func (g *generator) entry() tree.Entry {
	e := tree.Entry{
		Type: pick(g, tree.File, tree.File, tree.File, tree.File, tree.Dir, tree.Dir, tree.Symlink, tree.CharDevice,
			tree.BlockDevice, tree.FIFO),
		Mode: g.Uint32N(0o10000), UID: pick(g, 0, 1000, 65536, g.Uint32N(1<<32-1)), GID: pick(g, 0, 65535, g.Uint32N(1<<32-1)),
	}
	if g.IntN(2) == 0 {
		e.ModTime = &tree.Time{Unix: pick(g, 0, -1, -1<<31, 1<<31-1, 1<<31, 1<<32, 3<<32+1<<31-1, g.Int64N(1<<33))}
	}
	switch e.Type {
	case tree.File:
		g.content(&e)
	case tree.Symlink:
		e.Mode, e.Target = 0o777, strings.Repeat("../é", 1000)[:pick(g, 1, 59, 60, 61, 4095, 1+g.IntN(200))]
	case tree.CharDevice, tree.BlockDevice:
		e.Major, e.Minor = pick[uint32](g, 0, 8, 255, 256, 4095), pick(g, 0, 255, 256, g.Uint32N(1<<20))
	}
	if g.IntN(3) == 0 {
		g.xattrs(&e)
	}
	return e
}

func (g *generator) content(e *tree.Entry) {
	data := noise(g.Rand, pick(g, 0, 1, 4095, 4096, 4097, g.IntN(9000), g.IntN(9000), g.IntN(400*kib)))
	e.Size = int64(len(data))
	for at := 0; at+tree.BlockSize <= len(data) && e.Size%2 == 0; at += tree.BlockSize * (2 + g.IntN(4)) {
		if g.IntN(2) == 0 {
			clear(data[at:][:tree.BlockSize])
			e.Data.Holes = append(e.Data.Holes, tree.Span{Offset: int64(at), Length: tree.BlockSize})
		}
	}
	if e.Size == 0 || g.IntN(4) == 0 {
		e.Data.Bytes = data
		return
	}
	e.Data.File, e.Data.Offset = g.pack.Name(), g.packEnd
	must(g.pack.WriteAt(data, g.packEnd))(g.t)
	g.packEnd += (e.Size + tree.BlockSize - 1) / tree.BlockSize * tree.BlockSize
}

func (g *generator) xattrs(e *tree.Entry) {
	add := func(name string, value []byte) { e.Xattrs = append(e.Xattrs, tree.Xattr{Name: name, Value: value}) }
	if e.Type == tree.Symlink {
		add("trusted.link", noise(g.Rand, g.IntN(3000)))
		return
	}
	for i := range g.IntN(5) {
		name := pick(g, "trusted.", "security.")
		if (e.Type == tree.File || e.Type == tree.Dir) && g.IntN(2) == 0 {
			name = "user."
		}
		name += fmt.Sprint(i, pick(g, "", "é", "name", strings.Repeat("n", 254-len(name))))
		add(name, noise(g.Rand, pick(g, 0, 1, 68, 69, g.IntN(100), kib, 4040, 4096, g.IntN(64*kib), 64*kib)))
	}
	if g.IntN(4) == 0 {
		e.Mode = 0o640 // as the ACL says
		add("system.posix_acl_access", acl(1000, 1<<31))
	}
	if e.Type == tree.Dir && g.IntN(2) == 0 {
		add("system.posix_acl_default", acl())
	}
	if e.Type == tree.File && g.IntN(4) == 0 {
		add("security.capability", []byte(netRaw))
	}
	slices.SortFunc(e.Xattrs, func(a, b tree.Xattr) int { return strings.Compare(a.Name, b.Name) })
}
