// Package attestation signs a provenance statement as a DSSE envelope, and checks such an envelope.
// See https://github.com/secure-systems-lab/dsse.
package attestation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
)

const (
	// Suffix follows an image's name in the name of its envelope.
	Suffix = ".provenance.dsse.json"
	// StatementType and PredicateType identify an in-toto Statement v1 with SLSA Provenance v1.
	StatementType = "https://in-toto.io/Statement/v1"
	PredicateType = "https://slsa.dev/provenance/v1"

	payloadType = "application/vnd.in-toto+json"
	// cosignStatementType is what cosign wraps a predicate in. It has the same fields.
	cosignStatementType = "https://in-toto.io/Statement/v0.1"
)

// Sign returns the envelope of a statement. The same key and statement give the same bytes.
func (k *PrivateKey) Sign(ctx context.Context, statement []byte) ([]byte, error) {
	envelopes, err := dsse.NewEnvelopeSigner(signer{k.key})
	if err != nil {
		return nil, err
	}
	envelope, err := envelopes.SignPayload(ctx, payloadType, statement)
	if err != nil {
		return nil, fmt.Errorf("sign the provenance: %w", err)
	}
	return marshal(envelope)
}

func marshal(envelope *dsse.Envelope) ([]byte, error) {
	document, err := json.MarshalIndent(envelope, "", "  ")
	return append(document, '\n'), err
}

// OwnPayload returns the payload of an envelope that is laid out as Sign does it, and nil for any other file.
// It does not check the signature.
func OwnPayload(document []byte) []byte {
	var envelope dsse.Envelope
	if json.Unmarshal(document, &envelope) != nil {
		return nil
	}
	if again, err := marshal(&envelope); err != nil || !bytes.Equal(again, document) {
		return nil
	}
	payload, _ := envelope.DecodeB64Payload()
	return payload
}

// Subject is a file that a statement is about.
type Subject struct {
	Name   string
	Digest struct{ SHA256 string }
}

// Subjects returns those of the provenance in an envelope, if that has a signature by the key.
func (k *PublicKey) Subjects(ctx context.Context, path string) ([]Subject, error) {
	envelope, err := readEnvelope(path)
	if err != nil {
		return nil, err
	}
	verifiers, err := dsse.NewEnvelopeVerifier(verifier{k.key})
	if err != nil {
		return nil, err
	}
	for i := range envelope.Signatures {
		envelope.Signatures[i].KeyID = "" // The library would skip a signature whose signer names the key differently.
	}
	_, payload, err := verifiers.VerifyAndDecode(ctx, envelope)
	if err != nil {
		return nil, fmt.Errorf("%s is not signed by this key, or was changed after it was signed", path)
	}
	if envelope.PayloadType != payloadType {
		return nil, fmt.Errorf("%s has the payload type %q; want %q", path, envelope.PayloadType, payloadType)
	}
	subjects, err := parseStatement(payload)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return subjects, nil
}

// readEnvelope reads an envelope, or a Sigstore bundle that holds one.
func readEnvelope(path string) (*dsse.Envelope, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var document struct {
		dsse.Envelope
		InBundle      *dsse.Envelope `json:"dsseEnvelope"`
		StatementType string         `json:"_type"`
	}
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%s is not a DSSE envelope: %w", path, err)
	}
	envelope := &document.Envelope
	if document.InBundle != nil {
		envelope = document.InBundle
	}
	switch {
	case document.StatementType != "":
		return nil, fmt.Errorf("%s is a statement with no signature; want its envelope, NAME%s", path, Suffix)
	case envelope.Payload == "":
		return nil, fmt.Errorf("%s is not a DSSE envelope: it has no payload", path)
	case len(envelope.Signatures) == 0:
		return nil, fmt.Errorf("%s has no signature", path)
	}
	return envelope, nil
}

func parseStatement(payload []byte) ([]Subject, error) {
	var statement struct {
		Type          string `json:"_type"`
		PredicateType string
		Subject       []Subject
	}
	err := json.Unmarshal(payload, &statement)
	if err != nil || !slices.Contains([]string{StatementType, cosignStatementType}, statement.Type) {
		return nil, errors.New("its payload is not an in-toto statement")
	}
	if statement.PredicateType != PredicateType {
		return nil, fmt.Errorf("its predicate type is %q; want %q", statement.PredicateType, PredicateType)
	}
	return statement.Subject, nil
}
