package osv

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Load reads every record of the sources, and keeps the advisories of the wanted packages.
// Of several records with one ID, the one that was modified last counts.
func Load(ctx context.Context, sources []Source, wanted map[Package]bool) (*Database, error) {
	l := &loader{wanted: wanted, latest: map[string]revision{}, ecosystems: map[string]bool{}}
	db := &Database{advisories: map[Package][]*Advisory{}, ecosystems: l.ecosystems}
	for _, s := range sources {
		data, err := l.load(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("read the advisories in %s: %w", s.Name, err)
		}
		db.Data = append(db.Data, data)
	}
	for _, r := range l.latest {
		for _, a := range r.advisories {
			db.advisories[a.of] = append(db.advisories[a.of], a)
		}
	}
	for _, list := range db.advisories {
		slices.SortFunc(list, func(a, b *Advisory) int { return cmp.Compare(a.ID, b.ID) })
	}
	return db, nil
}

type loader struct {
	wanted map[Package]bool
	// files counts those of the earlier sources.
	files int

	mu         sync.Mutex
	latest     map[string]revision
	ecosystems map[string]bool
}

// revision is one of the records with an ID.
type revision struct {
	modified time.Time
	// file breaks a tie, so that the result does not depend on which file is parsed first.
	file       int
	advisories []*Advisory
}

// maxParsers bounds the memory that files take while they are parsed.
const maxParsers = 4

func (l *loader) load(ctx context.Context, s Source) (Data, error) {
	data := Data{Name: s.Name}
	contents, err := open(s.Path)
	if err != nil {
		return data, err
	}
	defer contents.close()
	first := l.files
	l.files += len(contents.files)
	var next atomic.Int64
	group, groupCtx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), maxParsers) {
		group.Go(func() error {
			var r reader
			for groupCtx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= len(contents.files) {
					break
				}
				records, err := r.parse(&contents.files[i], l.wanted)
				if err != nil {
					return within(contents.files[i].name, err)
				}
				l.add(&data, first+i, records)
			}
			return nil
		})
	}
	if err := cmp.Or(group.Wait(), context.Cause(ctx)); err != nil {
		return data, err
	}
	if data.Records == 0 {
		return data, errNoRecords
	}
	data.SHA256 = contents.digest()
	return data, nil
}

func (l *loader) add(data *Data, file int, records []record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		data.Records++
		if r.modified.After(data.Modified) {
			data.Modified = r.modified.UTC()
		}
		for _, ecosystem := range r.ecosystems {
			if !l.ecosystems[ecosystem] {
				l.ecosystems[strings.Clone(ecosystem)] = true // a part of the file's text would keep all of it in memory
			}
		}
		old, seen := l.latest[r.id]
		if !seen || cmp.Or(r.modified.Compare(old.modified), cmp.Compare(file, old.file)) >= 0 {
			l.latest[r.id] = revision{r.modified, file, r.advisories}
		}
	}
}
