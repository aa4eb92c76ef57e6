package attestation

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/secure-systems-lab/go-securesystemslib/encrypted"

	"github.com/nodebake/nodebake/internal/cache/keyscan"
	"github.com/nodebake/nodebake/internal/testenv"
)

const statement = `{"_type": "` + StatementType + `", "predicateType": "` + PredicateType + `",
	"subject": [{"name": "node.raw", "digest": {"sha256": "00ff"}}]}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save(t *testing.T, name string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(name, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// inNewDir moves to an empty directory, and runs a script there.
func inNewDir(t *testing.T, script string) {
	t.Helper()
	t.Chdir(t.TempDir())
	testenv.Output(t, "bash", "-euc", script)
}

const ed25519Pair = "openssl genpkey -algorithm ed25519 -out key; openssl pkey -in key -pubout -out pub"

func TestOpenSSLsKeysSignRepeatablyAndOpenSSLAgrees(t *testing.T) {
	const pkcs8 = "openssl genpkey -algorithm EC -out key -pkeyopt ec_paramgen_curve:"
	for name, generate := range map[string]string{
		"P-256":                 pkcs8 + "P-256",
		"P-384":                 pkcs8 + "P-384",
		"P-521":                 pkcs8 + "P-521",
		"SEC 1 with parameters": "openssl ecparam -genkey -name prime256v1 -out key",
		"Ed25519":               "openssl genpkey -algorithm ed25519 -out key",
		"RSA":                   "openssl genrsa -out key 2048",
		"PKCS #1":               "openssl genrsa -traditional -out key 2048",
	} {
		t.Run(name, func(t *testing.T) {
			inNewDir(t, generate+`; openssl pkey -in key -pubout -out pub
				for f in key pub; do sed 's/$/\r/' $f | iconv -t UTF-16 >$f.utf16; { printf '\xef\xbb\xbf'; cat $f; } >$f.bom; done`)
			document := must(must(LoadPrivateKey("key", "")).Sign(t.Context(), []byte(statement)))
			for _, form := range []string{"", ".utf16", ".bom"} {
				if again := must(must(LoadPrivateKey("key"+form, "unused")).Sign(t.Context(), []byte(statement))); !bytes.Equal(again, document) {
					t.Errorf("key%s gives another envelope", form)
				}
				subjects, err := must(LoadPublicKey("pub"+form)).Subjects(t.Context(), save(t, "envelope", document))
				if got := fmt.Sprint(subjects); err != nil || got != "[{node.raw {00ff}}]" {
					t.Errorf("pub%s: got %s, %v", form, got, err)
				}
			}

			var envelope struct{ Signatures []struct{ Sig []byte } }
			if err := json.Unmarshal(document, &envelope); err != nil {
				t.Fatal(err)
			}
			save(t, "signature", envelope.Signatures[0].Sig)
			save(t, "message", fmt.Appendf(nil, "DSSEv1 28 application/vnd.in-toto+json %d %s", len(statement), statement))
			// With -rawin, the hash defaults to SHA-256.
			testenv.Output(t, "openssl", strings.Fields("pkeyutl -verify -rawin -pubin -inkey pub -sigfile signature -in message")...)
		})
	}
}

func TestAnEncryptedKeyNeedsItsPasswordAndIsASecretItself(t *testing.T) {
	inNewDir(t, ed25519Pair)
	plain := must(LoadPrivateKey("key", ""))
	encrypt := func() []byte {
		box := must(encrypted.EncryptWithCustomKDFParameters(must(x509.MarshalPKCS8PrivateKey(plain.key)), []byte("hunter2"), encrypted.Legacy))
		return pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED SIGSTORE PRIVATE KEY", Bytes: box})
	}
	file := encrypt()
	if _, err := LoadPrivateKey(save(t, "cosign.key", file), "hunter3"); !errors.Is(err, ErrPassword) {
		t.Errorf("another password: got %v", err)
	}
	scanner := must(keyscan.New(must(LoadPrivateKey("cosign.key", "hunter2")).Secret()))
	if !scanner.In(file) || !scanner.In(must(os.ReadFile("key"))) {
		t.Error("the search misses the encrypted or the decrypted key")
	}
	if scanner.In(encrypt()) {
		t.Error("the search finds what all encrypted keys have in common")
	}
}

func TestBadKeysAreExplainedAndNeverQuoted(t *testing.T) {
	inNewDir(t, ed25519Pair+`
		cat key key >two; head -c 60 key >cut; : >empty; openssl pkey -in key -outform DER -out der
		openssl pkey -in key -aes256 -passout pass:1234 -out encrypted
		openssl genrsa -out small 1024; openssl pkey -in small -pubout -out small.pub
		openssl rsa -in small -traditional -aes256 -passout pass:1234 -out old-encrypted
		openssl genpkey -algorithm x25519 -out x25519; openssl ecparam -genkey -name secp256k1 -out k256; openssl ecparam -genkey -name P-224 -out p224
		ssh-keygen -q -t ed25519 -N '' -f ssh`)
	content := must(os.ReadFile("key"))
	private := func(path string) error { _, err := LoadPrivateKey(path, ""); return err }
	public := func(path string) error { _, err := LoadPublicKey(path); return err }
	for want, errs := range map[string][]error{
		"no such file":             {private("absent"), public("absent")},
		"holds 2 private keys":     {private("two")},
		"is not PEM":               {private("cut"), private("empty"), private("der")},
		`the type "PUBLIC KEY"`:    {private("pub")},
		`the type "PRIVATE KEY"`:   {public("key")},
		"openssl has encrypted it": {private("encrypted"), private("old-encrypted")},
		"1024 bits":                {private("small"), public("small.pub")},
		errKeyType.Error():         {private("x25519"), private("k256"), private("p224"), private("ssh")},
		"reference to awskms":      {private("awskms:///alias/a")},
		"not its content":          {private(string(content)), public(string(content)), private(base64.StdEncoding.EncodeToString(content))},
	} {
		for i, err := range errs {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), strings.Fields(string(content))[3]) {
				t.Errorf("case %d: got %v, want %q", i, err, want)
			}
		}
	}
}

func TestEnvelopes(t *testing.T) {
	inNewDir(t, ed25519Pair+"; openssl genpkey -algorithm ed25519 -out other")
	sign := func(key, kind, payload string, edits ...func(*dsse.Envelope)) string {
		e := must(must(dsse.NewEnvelopeSigner(signer{must(LoadPrivateKey(key, "")).key})).SignPayload(t.Context(), kind, []byte(payload)))
		for _, edit := range edits {
			edit(e)
		}
		return string(must(json.Marshal(e)))
	}
	edited := func(edit func(*dsse.Envelope)) string { return sign("key", payloadType, statement, edit) }
	good := sign("key", payloadType, statement)
	for name, c := range map[string]struct{ document, want string }{
		"a good one":        {good, ""},
		"a byte order mark": {"\ufeff" + good + "\r\n", ""},
		"a Sigstore bundle": {`{"dsseEnvelope": ` + good + "}", ""},
		"a key ID":          {edited(func(e *dsse.Envelope) { e.Signatures[0].KeyID = "arn:key" }), ""},
		"a second signer":   {edited(func(e *dsse.Envelope) { e.Signatures = append([]dsse.Signature{{Sig: "AAAA"}}, e.Signatures...) }), ""},

		"another key": {sign("other", payloadType, statement), "not signed by this key"},
		"a changed payload": {edited(func(e *dsse.Envelope) {
			e.Payload = base64.StdEncoding.EncodeToString([]byte(strings.Replace(statement, "00ff", "00fe", 1)))
		}), "changed after it was signed"},
		"a changed type":       {sign("key", "text/plain", statement, func(e *dsse.Envelope) { e.PayloadType = payloadType }), "changed after it was signed"},
		"no signature":         {edited(func(e *dsse.Envelope) { e.Signatures = nil }), "has no signature"},
		"an empty signature":   {edited(func(e *dsse.Envelope) { e.Signatures[0].Sig = "" }), "not signed by this key"},
		"the statement":        {statement, "a statement with no signature"},
		"other JSON":           {"{}", "not a DSSE envelope"},
		"half an envelope":     {good[:100], "not a DSSE envelope"},
		"another payload type": {sign("key", "text/plain", statement), `the payload type "text/plain"`},
		"another payload":      {sign("key", payloadType, "{}"), "not an in-toto statement"},
		"another predicate":    {sign("key", payloadType, strings.Replace(statement, PredicateType, "https://spdx.dev/Document", 1)), "spdx.dev"},
	} {
		subjects, err := must(LoadPublicKey("pub")).Subjects(t.Context(), save(t, "envelope", []byte(c.document)))
		if accepted := c.want == ""; accepted != (err == nil) || accepted != (len(subjects) == 1) || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, %v; want %q", name, subjects, err, c.want)
		}
	}
}
