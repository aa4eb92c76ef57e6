package azure

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

func securityType(d *definition) string {
	for _, f := range d.Features {
		if *f.Name == "SecurityType" {
			return *f.Value
		}
	}
	return ""
}

func supportsTrustedLaunch(d *definition) bool {
	return strings.HasPrefix(securityType(d), "TrustedLaunch") && strings.HasSuffix(securityType(d), "Supported")
}

// checkUEFI follows Azure's page "Secure Boot UEFI keys".
func (v *version) checkUEFI(d *definition) *apiError {
	if v.SecurityProfile == nil {
		return nil
	}
	settings := value(v.SecurityProfile.UefiSettings)
	templates, keys := settings.SignatureTemplateNames, value(settings.AdditionalSignatures)
	bare := slices.ContainsFunc(templates, func(t *armcompute.UefiSignatureTemplateName) bool {
		return value(t) == armcompute.UefiSignatureTemplateNameNoSignatureTemplate
	})
	unknown := slices.ContainsFunc(templates, func(t *armcompute.UefiSignatureTemplateName) bool {
		return !slices.Contains(armcompute.PossibleUefiSignatureTemplateNameValues(), value(t))
	})
	all := slices.Concat(keys.Kek, keys.Db, keys.Dbx)
	switch {
	case !supportsTrustedLaunch(d):
		return invalid("UEFI settings need a gallery image with the security type TrustedLaunchSupported or TrustedLaunchAndConfidentialVmSupported.")
	case len(templates) == 0 || unknown || bare && len(templates) > 1:
		return invalid("The signature template names are not valid.")
	case bare != (keys.Pk != nil) || bare && (len(keys.Kek) == 0 || len(keys.Db) == 0):
		return invalid("NoSignatureTemplate needs a pk, a kek and a db, and any other template has its own pk.")
	case bare && (len(keys.Pk.Value) != 1 || value(keys.Pk.Type) != armcompute.UefiKeyTypeX509):
		return invalid("The pk must be one certificate.")
	case bare:
		all = append(all, keys.Pk)
	}
	if slices.ContainsFunc(all, malformed) {
		return invalid("A UEFI key must be a certificate or a SHA-256 hash, in base64.")
	}
	return nil
}

func malformed(key *armcompute.UefiKey) bool {
	return len(key.Value) == 0 || slices.ContainsFunc(key.Value, func(text *string) bool {
		data, err := base64.StdEncoding.DecodeString(value(text))
		if err == nil && value(key.Type) == armcompute.UefiKeyTypeX509 {
			_, err = x509.ParseCertificate(data)
			return err != nil
		}
		return err != nil || value(key.Type) != armcompute.UefiKeyTypeSHA256 || len(data) != sha256.Size
	})
}

func (m *machine) checkSecurity(d *definition, s size) *apiError {
	profile := value(m.SecurityProfile)
	switch trusted := value(profile.SecurityType) == armcompute.SecurityTypesTrustedLaunch; {
	case !trusted && (profile.UefiSettings != nil || securityType(d) == "TrustedLaunch"):
		return newError(http.StatusBadRequest, "BadRequest", "UEFI settings, and this image, need the security type TrustedLaunch.")
	case trusted && !strings.HasPrefix(securityType(d), "TrustedLaunch"):
		return newError(http.StatusBadRequest, "BadRequest", "Use of TrustedLaunch setting is not supported for the provided image.")
	case trusted && s.noTrustedLaunch:
		return newError(http.StatusBadRequest, "BadRequest", "The VM size is not supported for creation of VMs with 'TrustedLaunch' security type.")
	}
	return nil
}
