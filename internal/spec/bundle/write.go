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
	// The default concurrency depends on the host, and no setting may.
	encoder, err := zstd.NewWriter(to, zstd.WithEncoderConcurrency(2))
	if err != nil {
		return nil, err
	}
	w := &Writer{Writer: tar.NewWriter(encoder), encoder: encoder, when: when}
	if err := w.writeIndex(append(data, '\n')); err != nil {
		return nil, errors.Join(err, encoder.Close())
	}
	return w, nil
}

func (w *Writer) writeIndex(data []byte) error {
	if err := w.Start(IndexMember, 0o644, int64(len(data))); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

// Start begins a regular file that root owns.
func (w *Writer) Start(name string, mode, size int64) error {
	return w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: size, ModTime: w.when})
}

// Close ends the bundle.
func (w *Writer) Close() error { return errors.Join(w.Writer.Close(), w.encoder.Close()) }
