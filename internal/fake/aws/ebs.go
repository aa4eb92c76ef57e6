package aws

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	blockSize    = 512 << 10
	blocksPerGiB = 2048
)

type checksum [sha256.Size]byte

func (s checksum) String() string { return base64.StdEncoding.EncodeToString(s[:]) }

// block is the reply that carries a block's checksum, and perhaps its data.
type block struct {
	sum  checksum
	data []byte
}

func (c *Cloud) serveEBS(q *request) (any, error) {
	if q.action == "StartSnapshot" {
		return c.startSnapshot(q)
	}
	path := append(strings.Split(strings.Replace(q.URL.Path, "/completion", "", 1), "/"), "", "", "")
	s, err := find(c.Snapshots, q.region, path[2])
	if err != nil {
		return nil, &apiError{http.StatusNotFound, "ResourceNotFoundException", "The snapshot does not exist."}
	}
	index, badIndex := strconv.Atoi(path[4])
	switch writes := q.Method != http.MethodGet; {
	case writes && (s.State != "pending" || s.next != ""), !writes && s.State != "completed":
		return nil, q.invalid("The snapshot %s is not in the state for this request", s.ID)
	case q.action == "CompleteSnapshot":
		return completeSnapshot(q, s)
	case q.action == "ListSnapshotBlocks":
		return listBlocks(q, s)
	case badIndex != nil || index < 0 || index >= s.GiB*blocksPerGiB:
		return nil, q.invalid("The block index is outside the volume")
	case q.action == "PutSnapshotBlock":
		return c.putBlock(q, s, index)
	}
	sum, ok := s.blocks[index]
	if q.action != "GetSnapshotBlock" || !ok || q.URL.Query().Get("blockToken") != blockToken(s, index) {
		return nil, q.invalid("The block token is not valid")
	}
	b := block{sum, make([]byte, blockSize)}
	_, err = c.pool.ReadAt(b.data, c.offsets[sum])
	return b, err
}

func (c *Cloud) startSnapshot(q *request) (any, error) {
	var in struct {
		VolumeSize, Timeout                                   int
		ClientToken, Description, KmsKeyArn, ParentSnapshotID string
		Encrypted                                             *bool
		Tags                                                  []struct{ Key, Value string }
	}
	if err := q.decode(&in); err != nil {
		return nil, err
	}
	tags := map[string]string{}
	for _, t := range in.Tags {
		tags[t.Key] = t.Value
		if t.Value == "" || len(in.Tags) > 50 {
			return nil, q.invalid("The tag %s is not valid", t.Key)
		}
		if err := c.need(q, "ec2:CreateTags"); err != nil {
			return nil, err
		}
	}
	return c.once(q, in.ClientToken, func() (any, error) {
		s := &Snapshot{GiB: in.VolumeSize, blocks: map[int]checksum{}, written: map[int]checksum{}}
		encrypted := in.Encrypted != nil && *in.Encrypted
		switch timeout := cmp.Or(in.Timeout, 60); {
		case in.VolumeSize < 1 || in.VolumeSize > 65536 || timeout < 10 || timeout > 4320:
			return nil, q.invalid("VolumeSize or Timeout is out of range")
		case in.ParentSnapshotID != "" && in.Encrypted != nil:
			return nil, q.invalid("Encrypted and ParentSnapshotId cannot both be given")
		case in.KmsKeyArn != "" && (!encrypted || !strings.Contains(in.KmsKeyArn, ":kms:"+q.region+":")):
			return nil, q.invalid("KmsKeyArn needs Encrypted, and a key in this region")
		case in.Encrypted != nil && !encrypted && c.encryptsByDefault(q.region):
			return nil, q.invalid("The account encrypts by default")
		case in.ParentSnapshotID != "":
			parent, err := find(c.Snapshots, q.region, in.ParentSnapshotID)
			if err != nil || parent.State != "completed" || parent.GiB > s.GiB || parent.Key == "" && c.encryptsByDefault(q.region) {
				return nil, q.invalid("The parent snapshot cannot be used")
			}
			s.Key, s.blocks = parent.Key, maps.Clone(parent.blocks)
		case encrypted || c.encryptsByDefault(q.region):
			s.Key = cmp.Or(in.KmsKeyArn, c.defaultKey(q.region))
		}
		s.Metadata = c.newMetadata("snap", q.region, "pending", "", tags)
		c.Snapshots = append(c.Snapshots, s)
		return struct {
			ID        string `json:"SnapshotId"`
			Status    string
			BlockSize int
			KmsKeyArn string `json:",omitempty"`
		}{s.ID, s.State, blockSize, s.Key}, nil
	})
}

func (c *Cloud) putBlock(q *request, s *Snapshot, index int) (any, error) {
	sum := checksum(sha256.Sum256(q.body))
	if len(q.body) != blockSize || q.Header.Get("X-Amz-Data-Length") != strconv.Itoa(blockSize) {
		return nil, q.invalid("A block has %d bytes", blockSize)
	}
	if q.Header.Get("X-Amz-Checksum-Algorithm") != "SHA256" || q.Header.Get("X-Amz-Checksum") != sum.String() {
		return nil, q.invalid("The checksum does not match the block")
	}
	if _, ok := c.offsets[sum]; !ok {
		offset := int64(len(c.offsets)) * blockSize
		if _, err := c.pool.WriteAt(q.body, offset); err != nil {
			return nil, err
		}
		c.offsets[sum] = offset
	}
	s.blocks[index], s.written[index] = sum, sum
	return block{sum: sum}, nil
}

// completeSnapshot accepts a wrong count or checksum, and fails the snapshot later.
func completeSnapshot(q *request, s *Snapshot) (any, error) {
	aggregate := sha256.New()
	for _, index := range slices.Sorted(maps.Keys(s.written)) {
		sum := s.written[index]
		aggregate.Write(sum[:])
	}
	given := q.Header.Get("X-Amz-Checksum")
	if given != "" && (q.Header.Get("X-Amz-Checksum-Algorithm") != "SHA256" || q.Header.Get("X-Amz-Checksum-Aggregation-Method") != "LINEAR") {
		return nil, q.invalid("A checksum needs SHA256 and LINEAR")
	}
	s.next, s.Checked = "completed", given != ""
	if q.Header.Get("X-Amz-Changedblockscount") != strconv.Itoa(len(s.written)) || s.Checked && given != checksum(aggregate.Sum(nil)).String() {
		s.next = "error"
	}
	return struct{ Status string }{"pending"}, nil
}

func blockToken(s *Snapshot, index int) string {
	return base64.StdEncoding.EncodeToString(fmt.Append(nil, s.ID, index))
}

// listBlocks gives short pages, as AWS may.
func listBlocks(q *request, s *Snapshot) (any, error) {
	query := q.URL.Query()
	most, _ := strconv.Atoi(cmp.Or(query.Get("maxResults"), "10000"))
	if most < 100 || most > 10000 {
		return nil, q.invalid("maxResults is out of range")
	}
	type entry struct {
		BlockIndex int
		BlockToken string
	}
	var page struct {
		Blocks    []entry
		NextToken string `json:",omitempty"`
	}
	from, _ := strconv.Atoi(cmp.Or(query.Get("pageToken"), query.Get("startingBlockIndex")))
	for index := from; index < s.GiB*blocksPerGiB && page.NextToken == ""; index++ {
		if _, ok := s.blocks[index]; ok && len(page.Blocks) == min(most, 1+len(s.blocks)*2/3) {
			page.NextToken = strconv.Itoa(index)
		} else if ok {
			page.Blocks = append(page.Blocks, entry{index, blockToken(s, index)})
		}
	}
	return page, nil
}
