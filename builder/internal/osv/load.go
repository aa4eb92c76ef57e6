package osv

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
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
		for p, advisory := range r.advisories {
			db.advisories[p] = append(db.advisories[p], advisory)
		}
	}
	for _, list := range db.advisories {
		slices.SortFunc(list, func(a, b *Advisory) int { return cmp.Compare(a.ID, b.ID) })
	}
	return db, nil
}

type loader struct {
	wanted map[Package]bool
	// files counts those that have been started, in all sources.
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
	advisories map[Package]*Advisory
}

// parsers bounds the memory that files take while they are parsed.
const parsers = 4

func (l *loader) load(ctx context.Context, s Source) (Data, error) {
	data := Data{Name: s.Name}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parsers)
	contents, err := open(s.Path)
	if err != nil {
		return data, err
	}
	defer contents.close()
	for _, f := range contents.files {
		if groupCtx.Err() != nil {
			break
		}
		l.files++
		index := l.files
		group.Go(func() error {
			records, err := f.parse(l.wanted)
			l.add(&data, index, records)
			return err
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
