// Package uefivar builds the firmware variables that enable Secure Boot; see UEFI 2.10, chapter 32.
package uefivar

import (
	"crypto/x509"
	"encoding/binary"
	"slices"

	"github.com/google/uuid"

	"github.com/nodebake/nodebake/internal/initrd/gpt"
)

const (
	globalVariables = "8be4df61-93ca-11d2-aa0d-00e098032b8c"
	imageSecurity   = "d719b2cb-3d3a-4596-a3bc-dad00e67656f"
	x509Signatures  = "a5c059a1-94e4-4aa7-87b5-ab155c2bf072"

	// Attributes are those of each Variable: non-volatile, open to boot and
	// runtime services, and changed only by a signed write with a later time.
	Attributes = 0x1 | 0x2 | 0x4 | 0x20
)

// Variable is a UEFI variable that holds certificates.
type Variable struct {
	Name   string
	Vendor gpt.GUID
	Time   Time
	Data   []byte
}

// Time is EFI_TIME, in which a variable's time stamp has only zeros after the seconds.
type Time struct {
	Year                             uint16
	Month, Day, Hour, Minute, Second uint8
	_                                [9]byte
}

// signatureList is EFI_SIGNATURE_LIST with the head of its one entry.
type signatureList struct {
	Type                                gpt.GUID
	ListSize, HeaderSize, SignatureSize uint32
	Owner                               gpt.GUID
}

// Trusting returns the variables of a machine that starts only what the
// certificate's key has signed, and lets only that key change them.
func Trusting(certificate *x509.Certificate) []Variable {
	head := signatureList{Type: guid(x509Signatures), Owner: gpt.FromUUID(uuid.NewSHA1(uuid.Nil, certificate.Raw))}
	head.ListSize = uint32(binary.Size(head) + len(certificate.Raw))
	head.SignatureSize = uint32(binary.Size(head.Owner) + len(certificate.Raw))
	encoded, _ := binary.Append(nil, binary.LittleEndian, head)
	list := slices.Concat(encoded, certificate.Raw)
	since := Time{Year: 2025, Month: 1, Day: 1}
	return []Variable{
		{"db", guid(imageSecurity), since, list},
		{"KEK", guid(globalVariables), since, list},
		{"PK", guid(globalVariables), since, list},
	}
}

func guid(text string) gpt.GUID { return gpt.FromUUID(uuid.MustParse(text)) }
