package secretscan

import (
	"bytes"
	"encoding/asn1"
)

// binaryKey recognizes private keys in binary formats.
func binaryKey(data []byte) string {
	// The identifier of Java's protection of a key.
	const javaKey = "\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01"
	switch {
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")) && bytes.Contains(data, []byte(javaKey)):
		return "a private key (Java key store)"
	case isPGPSecret(data):
		return "a private key (PGP)"
	}
	return derKey(data)
}

// derKey looks at each of the structures that data starts with, since a key may follow its certificate, and a newline the key.
func derKey(data []byte) string {
	for {
		var fields []asn1.RawValue
		rest, err := asn1.Unmarshal(data, &fields)
		if err != nil {
			return ""
		}
		if what := keyStructure(fields); what != "" {
			return what
		}
		data = rest
	}
}

// keyStructure says which kind of key the fields of one SEQUENCE are, if any.
func keyStructure(fields []asn1.RawValue) string {
	// The identifier of PKCS #12's two bags for keys, without its last byte.
	const keyBag = "\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01"
	has := func(s string) bool { return bytes.Contains(fields[1].Bytes, []byte(s)) }
	tags := func(want ...int) bool {
		for i, tag := range want {
			if i >= len(fields) || fields[i].Class != asn1.ClassUniversal || fields[i].Tag != tag {
				return false
			}
		}
		return true
	}
	const integer, octets, sequence = asn1.TagInteger, asn1.TagOctetString, asn1.TagSequence
	// The arcs of PKCS #5 and of PKCS #12's older schemes, which encrypt a key.
	const pkcs5, pkcs12 = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05", "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x01"
	switch {
	case tags(integer, sequence) && (has(keyBag+"\x01") || has(keyBag+"\x02")):
		return "a private key (PKCS #12)"
	case tags(integer, sequence, octets), // PKCS #8
		tags(sequence, octets) && bytes.HasPrefix(fields[0].Bytes, []byte(pkcs5)),
		tags(sequence, octets) && bytes.HasPrefix(fields[0].Bytes, []byte(pkcs12)),
		tags(integer, octets) && bytes.Equal(fields[0].Bytes, []byte{1}), // SEC 1
		tags(integer, integer, integer, integer, integer, integer):       // RSA and DSA
		return "a private key (DER)"
	}
	return ""
}

// isPGPSecret recognizes a Secret-Key packet (RFC 9580, section 5.5.1.3) by its header, and by the packet that follows it.
func isPGPSecret(data []byte) bool {
	if len(data) < 64 {
		return false
	}
	var header, length int
	switch first, second, third := data[0], int(data[1]), int(data[2]); {
	case first == 0x94, first == 0xc5 && second < 192:
		header, length = 2, second
	case first == 0x95:
		header, length = 3, second<<8|third
	case first == 0xc5 && second < 224:
		header, length = 3, (second-192)<<8+third+192
	default:
		return false
	}
	// The headers of a user ID and of a signature, in the old and the new form.
	const following = "\xb4\xcd\x88\x89\xc2"
	version, next := data[header], header+length
	return (version == 4 || version == 6) && next < len(data) && bytes.IndexByte([]byte(following), data[next]) >= 0
}
