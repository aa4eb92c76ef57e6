package aws

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
)

// Snapshot is an EBS snapshot.
type Snapshot struct {
	Metadata
	GiB int
	// Key is the ARN of the key with which it is encrypted, if it is.
	Key        string
	SharedWith []string
	// Checked says that it was completed with an aggregate checksum.
	Checked bool
	// blocks has those of the parent too, and written does not.
	blocks, written map[int]checksum
}

// Snapshot returns the one with an ID, or nil.
func (c *Cloud) Snapshot(id string) *Snapshot {
	if i := slices.IndexFunc(c.Snapshots, func(s *Snapshot) bool { return s.ID == id }); i >= 0 {
		return c.Snapshots[i]
	}
	return nil
}

// WriteDisk writes the first size bytes of a snapshot to a sparse file. A block that was
// never written is noise, as on an encrypted volume.
func (c *Cloud) WriteDisk(id, path string, size int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.Snapshot(id)
	if s == nil || s.State != "completed" || size > int64(s.GiB)<<30 {
		return fmt.Errorf("%s is not a complete snapshot of %d bytes", id, size)
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(c.writeBlocks(f, s, size), f.Truncate(size), f.Close())
}

func (c *Cloud) writeBlocks(f *os.File, s *Snapshot, size int64) error {
	data := make([]byte, blockSize)
	zeros := checksum(sha256.Sum256(data))
	for offset := int64(0); offset < size; offset += blockSize {
		switch sum, ok := s.blocks[int(offset/blockSize)]; {
		case !ok:
			_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		case sum == zeros:
			continue
		default:
			if _, err := c.pool.ReadAt(data, c.offsets[sum]); err != nil {
				return err
			}
		}
		if _, err := f.WriteAt(data, offset); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cloud) describeSnapshots(q *request) (any, error) {
	type item struct {
		ID        string    `xml:"snapshotId"`
		State     string    `xml:"status"`
		GiB       int       `xml:"volumeSize"`
		Encrypted bool      `xml:"encrypted"`
		Key       string    `xml:"kmsKeyId,omitempty"`
		Tags      []tagItem `xml:"tagSet>item"`
		Started   string    `xml:"startTime"`
	}
	if !q.form.Has("SnapshotId.1") && q.form.Get("Owner.1") != "self" {
		return nil, q.invalid("A search without an owner would find other accounts' public snapshots")
	}
	items, next, err := describePage(c, q, c.Snapshots, "SnapshotId", noFields, func(s *Snapshot) item {
		return item{s.ID, s.State, s.GiB, s.Key != "", s.Key, s.tagSet(), s.created()}
	})
	return struct {
		Items []item `xml:"snapshotSet>item"`
		Next  string `xml:"nextToken,omitempty"`
	}{items, next}, err
}

func (c *Cloud) deleteSnapshot(q *request) (any, error) {
	s, err := find(c.Snapshots, q.region, q.form.Get("SnapshotId"))
	if err != nil {
		return nil, err
	}
	for _, image := range c.Images {
		if image.Snapshot == s {
			return nil, badRequest("InvalidSnapshot.InUse", "The snapshot %s is currently in use by %s", s.ID, image.ID)
		}
	}
	c.Snapshots = without(c.Snapshots, s)
	return done{true}, nil
}

func (c *Cloud) shareSnapshot(q *request) (any, error) {
	s, err := find(c.Snapshots, q.region, q.form.Get("SnapshotId"))
	if err != nil {
		return nil, err
	}
	if q.form.Get("Attribute") != "createVolumePermission" || q.form.Get("OperationType") != "add" {
		return nil, q.invalid("The fake only adds createVolumePermission")
	}
	accounts := q.list("UserId.%d")
	if err := checkGrantees(q, accountID, accounts); err != nil {
		return nil, err
	}
	return share(q, s, &s.SharedWith, accounts)
}

// The forms of those with whom something can be shared.
var (
	accountID       = regexp.MustCompile(`^\d{12}$`)
	organizationARN = regexp.MustCompile(`^arn:aws:organizations::\d{12}:organization/o-[a-z0-9]{10,32}$`)
	unitARN         = regexp.MustCompile(`^arn:aws:organizations::\d{12}:ou/o-[a-z0-9]{10,32}/ou-[a-z0-9]{4,32}-[a-z0-9]{8,32}$`)
)

func checkGrantees(q *request, form *regexp.Regexp, grantees []string) error {
	for _, grantee := range grantees {
		if !form.MatchString(grantee) {
			return q.invalid("Invalid attribute item value %q", grantee)
		}
	}
	return nil
}

func share(q *request, s *Snapshot, with *[]string, accounts []string) (any, error) {
	if s.Key == ManagedKey(q.region) {
		return nil, badRequest("OperationNotPermitted", "Encrypted snapshots with EBS default key cannot be shared")
	}
	if accounts == nil {
		return nil, badRequest("InvalidParameterCombination", "No attributes specified.")
	}
	*with = slices.Compact(slices.Sorted(slices.Values(append(*with, accounts...))))
	return done{true}, nil
}
