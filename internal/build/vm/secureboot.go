package vm

import (
	"bytes"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf16"

	"github.com/nodebake/nodebake/internal/build/uefivar"
	"github.com/nodebake/nodebake/internal/initrd/gpt"
)

// The structures here are those of EDK II's VariableFormat.h, and of the firmware volume around its store.

type volumeHeader struct {
	_            [40]byte
	Signature    [4]byte
	_            uint32
	HeaderLength uint16
}

type storeHeader struct {
	Signature gpt.GUID
	Size      uint32
	_         [8]byte
}

// authenticatedStore is the signature of a store that can hold Secure Boot's variables.
const authenticatedStore = "aaf32c78-947b-439a-a180-2e144ec37792"

type variableHeader struct {
	Start              uint16
	State, _           uint8
	Attributes         uint32
	_                  uint64
	Time               uefivar.Time
	_                  uint32
	NameSize, DataSize uint32
	Vendor             gpt.GUID
}

// enroll makes an empty variable store trust only the certificate.
func enroll(template []byte, certificate *x509.Certificate) error {
	const variableStart, variableAdded, erased = 0x55aa, 0x3f, 0xff
	var volume volumeHeader
	var store storeHeader
	_, err := binary.Decode(template, binary.LittleEndian, &volume)
	if err != nil || string(volume.Signature[:]) != "_FVH" || int(volume.HeaderLength) > len(template) {
		return errors.New("it is not a firmware volume")
	}
	free := template[volume.HeaderLength:]
	n, err := binary.Decode(free, binary.LittleEndian, &store)
	if err != nil || store.Signature.String() != authenticatedStore || int(store.Size) < n || int(store.Size) > len(free) {
		return errors.New("it cannot hold Secure Boot's variables")
	}
	free = free[n:store.Size]
	for _, v := range uefivar.Trusting(certificate) {
		name, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(v.Name+"\x00")))
		header, _ := binary.Append(nil, binary.LittleEndian, variableHeader{
			Start: variableStart, State: variableAdded, Attributes: uefivar.Attributes, Time: v.Time,
			NameSize: uint32(len(name)), DataSize: uint32(len(v.Data)), Vendor: v.Vendor,
		})
		record := slices.Concat(header, name, v.Data)
		room := (len(record) + 3) / 4 * 4
		if !bytes.HasPrefix(free, bytes.Repeat([]byte{erased}, room)) {
			return errors.New("it is not empty")
		}
		copy(free, record)
		free = free[room:]
	}
	return nil
}
