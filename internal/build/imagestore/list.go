package imagestore

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	bolt "go.etcd.io/bbolt"
)

// Record is one name of an image in the store: REPOSITORY:TAG, REPOSITORY@DIGEST or its id.
type Record struct {
	Name, Digest string
	Pinned       bool
}

// List returns the images that CRI would find, by name, given the content of the file MetaDB.
func List(metaDB []byte) (records []Record, err error) {
	err = viewDatabase(metaDB, func(top *bolt.Bucket) error {
		images := lookUp(top, namespace, "images")
		if images == nil {
			return nil
		}
		return images.ForEachBucket(func(name []byte) error {
			image := images.Bucket(name)
			records = append(records, Record{
				Name:   string(name),
				Digest: value(lookUp(image, "target"), "digest"),
				Pinned: value(lookUp(image, "labels"), labelPinned) == pinned,
			})
			return nil
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read containerd's list of images: %w", err)
	}
	return records, nil
}

// viewDatabase calls read with the schema's bucket, which may be nil, in the content of one of the databases.
func viewDatabase(content []byte, read func(top *bolt.Bucket) error) (err error) {
	// bolt would make a new database of an empty file.
	if len(content) == 0 {
		return errors.New("the database is empty")
	}
	f, err := os.CreateTemp("", "nodebake-meta-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(content)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}

	// On a corrupt file bolt panics, or reads past the end of its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the database is corrupt: %v", cause)
		}
	}()
	db, err := bolt.Open(f.Name(), 0o600, &bolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > int64(len(content)) {
			return errors.New("the database is cut short")
		}
		return read(tx.Bucket([]byte(schema)))
	})
}

func lookUp(b *bolt.Bucket, path ...string) *bolt.Bucket {
	for i := 0; i < len(path) && b != nil; i++ {
		b = b.Bucket([]byte(path[i]))
	}
	return b
}

func value(b *bolt.Bucket, key string) string {
	if b == nil {
		return ""
	}
	return string(b.Get([]byte(key)))
}
