package azure

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"reflect"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

// The security types of a definition that lets its versions have custom keys.
const (
	trustedLaunchSupported = "TrustedLaunchSupported"
	bothSupported          = "TrustedLaunchAndConfidentialVmSupported"
)

// securityProfile replaces all of Microsoft's keys with the certificate. It returns nil for none.
func securityProfile(certificate *x509.Certificate) *armcompute.ImageVersionSecurityProfile {
	if certificate == nil {
		return nil
	}
	encoded := base64.StdEncoding.EncodeToString(certificate.Raw)
	key := &armcompute.UefiKey{Type: new(armcompute.UefiKeyTypeX509), Value: []*string{&encoded}}
	return &armcompute.ImageVersionSecurityProfile{UefiSettings: &armcompute.GalleryImageVersionUefiSettings{
		SignatureTemplateNames: []*armcompute.UefiSignatureTemplateName{new(armcompute.UefiSignatureTemplateNameNoSignatureTemplate)},
		AdditionalSignatures:   &armcompute.UefiKeySignatures{Pk: key, Kek: []*armcompute.UefiKey{key}, Db: []*armcompute.UefiKey{key}},
	}}
}

// customKeys returns the keys that a profile adds to db.
func customKeys(profile *armcompute.ImageVersionSecurityProfile) []*armcompute.UefiKey {
	return value(value(value(profile).UefiSettings).AdditionalSignatures).Db
}

// getWithKeys reads a version with its UEFI settings.
func (c *client) getWithKeys(ctx context.Context, action, group, gallery, definition, name string) (*imageVersion, error) {
	return fetch(ctx, c, action, func() (*imageVersion, error) {
		got, err := c.versions.Get(ctx, group, gallery, definition, name, expand(armcompute.ReplicationStatusTypesUefiSettings))
		return &got.GalleryImageVersion, err
	})
}

// checkKeys requires that a version which this run did not create trust a signed image's certificate and no other.
func (s versionSpec) checkKeys(ctx context.Context, v *version) error {
	if s.image.Certificate == nil {
		return nil
	}
	got, err := s.getWithKeys(ctx, "read the keys of "+v.what, s.ResourceGroup, s.gallery, s.name, v.name)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(customKeys(value(got.Properties).SecurityProfile), customKeys(securityProfile(s.image.Certificate))) {
		return fmt.Errorf("%s holds this disk, but not its certificate as the one key for Secure Boot: choose another version", v.what)
	}
	return nil
}

// trustedLaunch is the only security type of an ordinary machine that has Secure Boot.
func trustedLaunch() *armcompute.SecurityProfile {
	return &armcompute.SecurityProfile{
		SecurityType: new(armcompute.SecurityTypesTrustedLaunch),
		UefiSettings: &armcompute.UefiSettings{SecureBootEnabled: new(true), VTpmEnabled: new(true)},
	}
}
