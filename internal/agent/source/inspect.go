package source

import (
	"github.com/nodebake/nodebake/internal/agent/source/dialect"
	"github.com/nodebake/nodebake/internal/spec/userdata"
)

// File is a file that user data writes.
type File = dialect.File

// Document is one part of user data, and the places in it where a secret may be.
type Document struct {
	Text string
	// Opaque is set if no dialect can parse the document. Its Summary is then empty.
	Opaque bool
	dialect.Summary
}

// Inspect describes each document in user data. If the data cannot be
// unpacked, complete is false, and it returns the documents before the bad one.
func Inspect(userData []byte) (documents []Document, complete bool) {
	parts, err := userdata.Unpack(userData)
	for _, part := range parts {
		d := Document{Text: string(part.Data), Opaque: true}
		if reader, _ := findInParts([]userdata.Part{part}); reader != nil {
			summary, err := reader.Inspect(part.Data)
			d.Summary, d.Opaque = summary, err != nil
		}
		documents = append(documents, d)
	}
	return documents, err == nil
}

// SavedSecrets returns the secrets in the config that provisioning saved, whatever its dialect.
func SavedSecrets(saved []byte) []string {
	var secrets []string
	for _, d := range dialects {
		summary, _ := d.Inspect(saved) // it may be in another dialect
		secrets = append(secrets, summary.Secrets...)
	}
	return secrets
}
