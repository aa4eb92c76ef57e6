package gce

import (
	"crypto/x509"
	"slices"
	"strings"
)

// InitialState holds the keys for Secure Boot with which an image's machines start.
type InitialState struct {
	PK   *KeyFile  `json:"pk,omitempty"`
	KEKs []KeyFile `json:"keks,omitempty"`
	DBs  []KeyFile `json:"dbs,omitempty"`
	DBXs []KeyFile `json:"dbxs,omitempty"`
}

// KeyFile has the type X509 or BIN.
type KeyFile struct {
	Content  []byte `json:"content"`
	FileType string `json:"fileType"`
}

// Shielding is an instance's. What is nil has GCE's default: all is on but Secure Boot.
type Shielding struct {
	SecureBoot          bool  `json:"enableSecureBoot"`
	VTPM                *bool `json:"enableVtpm,omitempty"`
	IntegrityMonitoring *bool `json:"enableIntegrityMonitoring,omitempty"`
}

func (i *Image) hasUEFI() bool { return slices.Contains(i.GuestOsFeatures, Feature{"UEFI_COMPATIBLE"}) }

func (i *Image) checkInitialState() *apiError {
	const field = "resource.shieldedInstanceInitialState"
	s := i.InitialState
	if s == nil {
		return nil
	}
	if !i.hasUEFI() {
		return invalid(field, "", "The image needs the guest OS feature UEFI_COMPATIBLE.")
	}
	files := slices.Concat(s.KEKs, s.DBs, s.DBXs)
	if s.PK != nil {
		files = append(files, *s.PK)
	}
	for _, f := range files {
		if _, err := x509.ParseCertificate(f.Content); f.FileType != "BIN" && (f.FileType != "X509" || err != nil) {
			return invalid(field, f.FileType, "Must be an X.509 certificate in DER, or a binary file.")
		}
	}
	return nil
}

// checkShielding needs the disks to be checked first.
func (c *Cloud) checkShielding(i *Instance) *apiError {
	const field = "resource.shieldedInstanceConfig"
	s, boot := i.Shielding, i.Disks[0].InitializeParams
	if s == nil || boot == nil {
		return nil
	}
	if !c.resources[strings.TrimPrefix(boot.SourceImage, linkPrefix)].body.(*Image).hasUEFI() {
		return invalid(field, "", "Shielded VM Config can only be set when using a UEFI-compatible disk.")
	}
	if s.VTPM != nil && !*s.VTPM && (s.IntegrityMonitoring == nil || *s.IntegrityMonitoring) {
		return invalid(field, "", "Integrity monitoring needs the vTPM.")
	}
	return nil
}
