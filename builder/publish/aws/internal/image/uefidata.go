package image

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"hash/adler32"
	"hash/crc32"
	"slices"

	"github.com/nodebake/nodebake/internal/build/uefivar"
)

// EC2's variable store has no specification but AWS's own reader, python-uefivars. In version 0 it is
// a magic word, the CRC32C of the rest, the version, and the variables as a zlib stream.
const (
	storeMagic   = "AMZNUEFI"
	storeVersion = 0
	// maxUEFIData is the most that RegisterImage takes, in base64.
	maxUEFIData = 64000
)

// zlibHeader is that of RFC 1950, for a stream with a preset dictionary.
type zlibHeader struct {
	Method, Flags uint8
	// Dictionary is its Adler-32.
	Dictionary uint32
}

// encodeUEFIData encodes variables for RegisterImage.
func encodeUEFIData(variables []uefivar.Variable) string {
	records := binary.LittleEndian.AppendUint64(nil, uint64(len(variables)))
	for _, v := range variables {
		records = appendSized(appendSized(records, []byte(v.Name)), v.Data)
		records, _ = binary.Append(records, binary.LittleEndian, v.Vendor)
		records = binary.LittleEndian.AppendUint32(records, uefivar.Attributes)
		records, _ = binary.Append(records, binary.LittleEndian, v.Time)
		// The digest of a variable's last writer, which Secure Boot's own variables do not use.
		records = appendSized(records, make([]byte, 32))
	}
	rest := append(binary.LittleEndian.AppendUint32(nil, storeVersion), zlibStream(records)...)
	sum := binary.LittleEndian.AppendUint32(nil, crc32.Checksum(rest, crc32.MakeTable(crc32.Castagnoli)))
	return base64.StdEncoding.EncodeToString(slices.Concat([]byte(storeMagic), sum, rest))
}

func appendSized(to, data []byte) []byte {
	return append(binary.LittleEndian.AppendUint64(to, uint64(len(data))), data...)
}

// zlibStream names AWS's dictionary, which a reader expects, but does not need its content: the data is not compressed.
func zlibStream(data []byte) []byte {
	var stream bytes.Buffer
	_ = binary.Write(&stream, binary.BigEndian, zlibHeader{Method: 0x78, Flags: 0xf9, Dictionary: 0x6bb7d9f7})
	w, _ := flate.NewWriter(&stream, flate.NoCompression)
	_, _ = w.Write(data)
	_ = w.Close()
	return binary.BigEndian.AppendUint32(stream.Bytes(), adler32.Checksum(data))
}
