package imagestore

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// The layout of meta.db is set out in containerd's core/metadata/buckets.go,
// and that of the snapshotter's database in core/snapshots/storage/bolt.go.
const (
	schema = "v1"
	// schemaVersion is containerd 1.7's. Later releases migrate it when they start.
	schemaVersion = 3
	namespace     = "k8s.io"
	snapshotter   = "overlayfs"
	kindCommitted = 3

	labelManaged, managed = "io.cri-containerd.image", "managed"
	labelPinned, pinned   = "io.cri-containerd.pinned", "pinned"
)

func (p *plan) metaDB() *bucket {
	root := newBucket()
	root.in(schema).Values["version"] = varint(schemaVersion)
	ns := root.in(schema, namespace)

	for name, r := range p.records {
		labels := map[string]string{labelManaged: managed}
		if r.pinned {
			labels[labelPinned] = pinned
		}
		target := object(ns.in("images", name), labels).in("target").Values
		target["digest"] = []byte(r.target.Digest)
		target["mediatype"] = []byte(r.target.MediaType)
		target["size"] = varint(int64(len(r.target.Data)))
	}
	for d, b := range p.blobs {
		object(ns.in("content", "blob", d.String()), b.labels).Values["size"] = varint(b.size)
	}
	all := ns.in("snapshots", snapshotter)
	all.Sequence = uint64(len(p.snapshots))
	for _, s := range p.snapshots {
		values := object(all.in(s.chainID.String()), nil).Values
		values["name"] = []byte(s.key())
		if s.parent != nil {
			values["parent"] = []byte(s.parent.chainID)
			all.in(s.parent.chainID.String(), "children").Values[s.chainID.String()] = nil
		}
	}
	return root
}

func (p *plan) overlayDB() *bucket {
	root := newBucket()
	all, parents := root.in(schema, "snapshots"), root.in(schema, "parents")
	// The next snapshot's directory is named after the sequence.
	all.Sequence = uint64(len(p.snapshots))
	for _, s := range p.snapshots {
		values := object(all.in(s.key()), nil).Values
		values["id"] = uvarint(s.id)
		values["kind"] = []byte{kindCommitted}
		values["inodes"] = varint(s.inodes)
		values["size"] = varint(s.size)
		if s.parent != nil {
			values["parent"] = []byte(s.parent.key())
			parents.Values[string(uvarint(s.parent.id))+"\x00"+string(uvarint(s.id))] = []byte(s.key())
		}
	}
	return root
}

// key is the snapshot's name in the snapshotter, which all namespaces share.
func (s *snapshot) key() string { return fmt.Sprintf("%s/%d/%s", namespace, s.id, s.chainID) }

// object fills in what images, blobs and snapshots all have.
func object(b *bucket, labels map[string]string) *bucket {
	when, _ := time.Unix(tree.Epoch, 0).UTC().MarshalBinary() // only an odd time zone can fail
	b.Values["createdat"], b.Values["updatedat"] = when, when
	for key, value := range labels {
		b.in("labels").Values[key] = []byte(value)
	}
	return b
}

func varint(n int64) []byte   { return binary.AppendVarint(nil, n) }
func uvarint(n uint64) []byte { return binary.AppendUvarint(nil, n) }
