package podmetadata

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/redact"
	"github.com/nodebake/nodebake/internal/agent/source"
)

// documentHasSecret assumes that a document which cannot be parsed has one.
func documentHasSecret(d source.Document) bool {
	return d.Opaque || d.HasCredentials ||
		slices.ContainsFunc(slices.Concat(d.Files, d.DeferredFiles), fileHasSecret) ||
		redact.HasSecret(strings.Join(d.Scripts, "\n")) || redact.HasSecret(d.Text)
}

// fileHasSecret assumes that a file which is not world-readable has one.
func fileHasSecret(f source.File) bool {
	return f.Mode&0o004 == 0 || redact.HasSecret(string(f.Content))
}

// secretAttribute returns the name of the first attribute that is among secretNames or holds a secret, or "".
func secretAttribute(attributes map[string][]byte, secretNames []string) string {
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		value := string(attributes[name])
		if value != "" && (slices.Contains(secretNames, path.Base(name)) || redact.HasSecret(name+": "+value)) {
			return name
		}
	}
	return ""
}
