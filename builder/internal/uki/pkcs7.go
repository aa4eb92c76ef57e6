package uki

import (
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"math/big"
	"slices"
)

// The structures here are those of RFC 2315 and of Microsoft's "Windows Authenticode Portable Executable Signature Format".

var (
	oidSignedData    = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 2}
	oidContentType   = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 3}
	oidMessageDigest = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 4}
	oidIndirectData  = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 311, 2, 1, 4}
	oidPEImageData   = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 311, 2, 1, 15}

	algorithmSHA256 = pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 2, 1}, Parameters: asn1.NullRawValue}
	algorithmRSA    = pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 1}, Parameters: asn1.NullRawValue}
)

// typed is a ContentInfo, an attribute or the like: a value after its type.
type typed struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

type signedData struct {
	Version      int
	Algorithms   []pkix.AlgorithmIdentifier `asn1:"set"`
	Content      typed
	Certificates asn1.RawValue
	Signers      []signerInfo `asn1:"set"`
}

type signerInfo struct {
	Version     int
	Certificate struct {
		Issuer asn1.RawValue
		Serial *big.Int
	}
	Digest     pkix.AlgorithmIdentifier
	Attributes asn1.RawValue
	Encryption pkix.AlgorithmIdentifier
	Value      []byte
}

type peImageData struct {
	Flags asn1.BitString
	File  asn1.RawValue
}

type digestInfo struct {
	Algorithm pkix.AlgorithmIdentifier
	Digest    []byte
}

// statement says that a PE file has some digest. Both parts are without their tags and lengths.
type statement struct{ content, attributes []byte }

func newStatement(imageDigest []byte) statement {
	// The link to a file is obsolete, and so is an empty string.
	file := tagged(0, der(tagged(2, der(asn1.RawValue{Class: asn1.ClassContextSpecific}))))
	content := slices.Concat(
		der(typed{oidPEImageData, asn1.RawValue{FullBytes: der(peImageData{File: file})}}),
		der(digestInfo{algorithmSHA256, imageDigest}))
	sum := sha256.Sum256(content)
	return statement{content, slices.Concat(
		der(typed{oidContentType, compound(asn1.TagSet, der(oidIndirectData))}),
		der(typed{oidMessageDigest, compound(asn1.TagSet, der(sum[:]))}))}
}

// digest is what the key signs.
func (s statement) digest() []byte {
	sum := sha256.Sum256(der(compound(asn1.TagSet, s.attributes)))
	return sum[:]
}

func (s statement) signedData(certificate *x509.Certificate, value []byte) []byte {
	signer := signerInfo{Version: 1, Digest: algorithmSHA256, Attributes: tagged(0, s.attributes), Encryption: algorithmRSA, Value: value}
	signer.Certificate.Issuer.FullBytes, signer.Certificate.Serial = certificate.RawIssuer, certificate.SerialNumber
	return der(typed{oidSignedData, tagged(0, der(signedData{
		Version: 1, Algorithms: []pkix.AlgorithmIdentifier{algorithmSHA256},
		Content:      typed{oidIndirectData, tagged(0, der(compound(asn1.TagSequence, s.content)))},
		Certificates: tagged(0, certificate.Raw), Signers: []signerInfo{signer},
	}))})
}

// parseSignedData returns the parts that signedData is given.
func parseSignedData(data []byte) (*x509.Certificate, []byte, error) {
	var outer typed
	var signed signedData
	if _, err := asn1.Unmarshal(data, &outer); err != nil {
		return nil, nil, err
	}
	if _, err := asn1.Unmarshal(outer.Value.Bytes, &signed); err != nil {
		return nil, nil, err
	}
	if len(signed.Signers) != 1 {
		return nil, nil, errors.New("it has not just one signer")
	}
	certificate, err := x509.ParseCertificate(signed.Certificates.Bytes)
	return certificate, signed.Signers[0].Value, err
}

func tagged(tag int, content []byte) asn1.RawValue {
	return asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: tag, IsCompound: true, Bytes: content}
}

func compound(tag int, content []byte) asn1.RawValue {
	return asn1.RawValue{Tag: tag, IsCompound: true, Bytes: content}
}

func der(value any) []byte {
	encoded, err := asn1.Marshal(value)
	if err != nil {
		panic(err) // only for a type that ASN.1 cannot express
	}
	return encoded
}
