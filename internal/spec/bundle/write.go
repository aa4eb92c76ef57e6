package bundle

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/nodebake/nodebake/manifests"
)

// XattrPrefix starts the PAX records that hold extended attributes.
const XattrPrefix = "SCHILY.xattr."

// Writer writes the members after the index. The same members give the same bytes.
type Writer struct {
	*tar.Writer
	encoder *zstd.Encoder
	when    time.Time
}

// NewWriter writes the index. when is the time of the members that have none of their own.
func NewWriter(to io.Writer, index Index, when time.Time) (*Writer, error) {
	index.APIVersion, index.Kind = manifests.APIVersion, Kind
	data, err := json.MarshalIndent(index, "", "  ")
	if err != nil {
		return nil, err
	}
	// No setting may follow the host, as the default concurrency does.
	encoder, err := zstd.NewWriter(to, zstd.WithEncoderConcurrency(2))
	if err != nil {
		return nil, err
	}
	w := &Writer{Writer: tar.NewWriter(encoder), encoder: encoder, when: when}
	if err = w.Start(IndexMember, 0o644, int64(len(data)+1)); err == nil {
		_, err = w.Write(append(data, '\n'))
	}
	if err != nil {
		return nil, errors.Join(err, encoder.Close())
	}
	return w, nil
}

// Start begins a plain file of root's.
func (w *Writer) Start(name string, mode, size int64) error {
	return w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: size, ModTime: w.when})
}

// Close ends the bundle.
func (w *Writer) Close() error { return errors.Join(w.Writer.Close(), w.encoder.Close()) }
