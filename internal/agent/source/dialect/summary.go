package dialect

// File is a file that user data writes.
type File struct {
	// Path is absolute and clean.
	Path    string
	Content []byte
	// Mode is Unix permission bits.
	Mode uint32
}

// Summary lists the places in one document where a secret may be.
type Summary struct {
	// HasCredentials is set if a field that holds nothing but a credential has a value.
	HasCredentials bool
	// Secrets are the values to redact.
	Secrets []string
	// Files are written by the "files" step, and DeferredFiles only after the "pod-metadata" step.
	Files, DeferredFiles []File
	// Scripts are commands and other free text.
	Scripts []string
}
