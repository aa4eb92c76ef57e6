package mtree

import "strings"

// Change is an entry that is not as listed. Was is nil if it is added, and Now if it is missing.
type Change struct{ Was, Now *Entry }

// Path returns the entry's path.
func (c Change) Path() string {
	if c.Was != nil {
		return c.Was.Path
	}
	return c.Now.Path
}

// Kind is "added", "missing" or "changed".
func (c Change) Kind() string {
	switch {
	case c.Was == nil:
		return "added"
	case c.Now == nil:
		return "missing"
	}
	return "changed"
}

// Detail says what has changed about an entry that is still there.
func (c Change) Detail() string {
	if c.Was == nil || c.Now == nil {
		return ""
	}
	return strings.Join(c.Was.Differences(c.Now), "; ")
}

func (c Change) String() string {
	return strings.TrimSuffix(Printable(c.Path())+" is "+c.Kind()+": "+c.Detail(), ": ")
}

// Comparer compares a walk of real files with a list. It keeps only one entry of the list in memory.
type Comparer struct {
	list   *Reader
	next   *Entry
	report func(Change) error
}

// Compare starts a comparison. Of a directory that is gone, only the directory is reported.
func Compare(list *Reader, report func(Change) error) (*Comparer, error) {
	c := &Comparer{list: list, report: report}
	return c, c.advance()
}

func (c *Comparer) advance() (err error) {
	c.next, err = c.list.Next()
	return err
}

// Peek returns the first entry that has not been passed, or nil.
func (c *Comparer) Peek() *Entry { return c.next }

// Find moves on to p, and returns its entry if it is listed. Paths must come in the
// order of ComparePaths: what the list has between two of them is reported as missing.
func (c *Comparer) Find(p string) (*Entry, error) {
	for c.next != nil && ComparePaths(c.next.Path, p) < 0 {
		if err := c.reportMissing(); err != nil {
			return nil, err
		}
	}
	found := c.next
	if found == nil || found.Path != p {
		return nil, nil
	}
	return found, c.advance()
}

// Check reports a change unless now equals was, which is what Find returned. It calls digest only if the sizes are equal.
func (c *Comparer) Check(was, now *Entry, digest func() (string, error)) error {
	if was != nil && was.SHA256 != "" && now.Type == File && was.Size == now.Size {
		sum, err := digest()
		if err != nil {
			return err
		}
		now.SHA256 = sum
	}
	if was == nil || len(was.Differences(now)) > 0 {
		if err := c.report(Change{was, now}); err != nil {
			return err
		}
	}
	if now.Type == Dir {
		return nil
	}
	return c.Skip(now.Path)
}

// Skip passes over what is listed below dir, which must be the path that was found last.
func (c *Comparer) Skip(dir string) error {
	for c.next != nil && IsBelow(c.next.Path, dir) {
		if err := c.advance(); err != nil {
			return err
		}
	}
	return nil
}

// Finish reports the rest of what is listed below dir as missing. A walk ends with Finish("/").
func (c *Comparer) Finish(dir string) error {
	for c.next != nil && IsBelow(c.next.Path, dir) {
		if err := c.reportMissing(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Comparer) reportMissing() error {
	gone := c.next
	if err := c.report(Change{Was: gone}); err != nil {
		return err
	}
	if err := c.advance(); err != nil {
		return err
	}
	return c.Skip(gone.Path)
}
