package image

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"reflect"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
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

// checkKeys requires that a version which this run did not create trust a signed image's certificate and no other.
func (s versionSpec) checkKeys(ctx context.Context, v *gallery.Version) error {
	if s.image.Certificate == nil {
		return nil
	}
	got, err := s.GetWithKeys(ctx, "read the keys of "+v.What, v.Name)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(gallery.CustomKeys(value(got.Properties).SecurityProfile), gallery.CustomKeys(securityProfile(s.image.Certificate))) {
		return fmt.Errorf("%s holds this disk, but not its certificate as the one key for Secure Boot: choose another version", v.What)
	}
	return nil
}
