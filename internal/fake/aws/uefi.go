package aws

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/adler32"
	"hash/crc32"
	"io"
)

// Variables returns the data of the AMI's UEFI variables by name, or nil if it has none.
func (i *Image) Variables() map[string][]byte {
	variables, _ := readStore(i.Settings.Get("UefiData"))
	return variables
}

func checkUEFI(q *request) error {
	if !q.form.Has("UefiData") {
		return nil
	}
	if mode := q.form.Get("BootMode"); mode != "uefi" && mode != "uefi-preferred" || len(q.form.Get("UefiData")) > 64000 {
		return q.invalid("UefiData needs the boot mode uefi, and at most 64000 characters")
	}
	if _, err := readStore(q.form.Get("UefiData")); err != nil {
		return q.invalid("The UEFI data is not valid: %v", err)
	}
	return nil
}

// readStore lacks AWS's dictionary, and so reads only a store that makes no use of it.
func readStore(text string) (map[string][]byte, error) {
	var header struct {
		Magic        [8]byte
		CRC, Version uint32
		Zlib         [6]byte
	}
	blob, err := base64.StdEncoding.DecodeString(text)
	n, short := binary.Decode(blob, binary.LittleEndian, &header)
	switch {
	case err != nil || short != nil || string(header.Magic[:]) != "AMZNUEFI" || header.Version != 0:
		return nil, errors.New("not a store of version 0")
	case header.CRC != crc32.Checksum(blob[12:], crc32.MakeTable(crc32.Castagnoli)):
		return nil, errors.New("wrong CRC32C")
	case string(header.Zlib[:]) != "\x78\xf9\x6b\xb7\xd9\xf7":
		return nil, errors.New("not zlib with the preset dictionary")
	}
	stream := bytes.NewBuffer(blob[n:])
	records, err := io.ReadAll(flate.NewReader(stream))
	if err != nil || !bytes.Equal(stream.Bytes(), binary.BigEndian.AppendUint32(nil, adler32.Checksum(records))) {
		return nil, errors.New("corrupt zlib stream")
	}
	return readVariables(bytes.NewBuffer(records))
}

func readVariables(r *bytes.Buffer) (_ map[string][]byte, err error) {
	read := func(into any) { err = errors.Join(err, binary.Read(r, binary.LittleEndian, into)) }
	sized := func() []byte {
		var size uint64
		read(&size)
		if size > uint64(r.Len()) {
			err = io.ErrUnexpectedEOF
			return nil
		}
		return r.Next(int(size))
	}
	var count uint64
	variables := map[string][]byte{}
	for read(&count); count > 0 && err == nil; count-- {
		name := string(sized())
		variables[name] = sized()
		var rest struct {
			Vendor     [16]byte
			Attributes uint32
		}
		const timeBased = 0x20
		read(&rest)
		if rest.Attributes&timeBased != 0 {
			read(new([16]byte))
			sized()
		}
	}
	if err == nil && r.Len() > 0 {
		err = errors.New("data after the last variable")
	}
	return variables, err
}

func (c *Cloud) describeImageAttribute(q *request) (any, error) {
	image, err := find(c.Images, q.region, q.form.Get("ImageId"))
	if err != nil {
		return nil, err
	}
	if q.form.Get("Attribute") == "launchPermission" {
		return image.launchPermissions()
	}
	if q.form.Get("Attribute") != "uefiData" {
		return nil, q.invalid("The attribute is not valid")
	}
	return struct {
		ID   string `xml:"imageId"`
		Data string `xml:"uefiData>value,omitempty"`
	}{image.ID, image.Settings.Get("UefiData")}, nil
}
