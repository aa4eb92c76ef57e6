package sbom

import (
	"cmp"
	"time"

	"github.com/spdx/tools-golang/spdx/v2/common"
	spdx "github.com/spdx/tools-golang/spdx/v2/v2_3"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// spdxPurposes follow the JSON schema, which has an underscore where the specification's text has a hyphen.
var spdxPurposes = map[kind]string{
	subjectKind:   "FILE",
	systemKind:    "OPERATING_SYSTEM",
	rootKind:      "OTHER",
	debKind:       "LIBRARY",
	binaryKind:    "APPLICATION",
	fileKind:      "FILE",
	moduleKind:    "LIBRARY",
	containerKind: "CONTAINER",
}

// SPDX returns the BOM as SPDX 2.3 in JSON.
func (b *BOM) SPDX() ([]byte, error) {
	const self = "DOCUMENT"
	subject := b.elements[0]
	doc := spdx.Document{
		SPDXVersion: spdx.Version, DataLicense: spdx.DataLicense, SPDXIdentifier: self,
		DocumentName: subject.name, DocumentNamespace: projectURL + "/spdx/" + subject.name + "-" + b.serial.String(),
		CreationInfo: &spdx.CreationInfo{
			Creators:       []common.Creator{{CreatorType: "Tool", Creator: "nodebake-" + b.nodebake}},
			Created:        time.Unix(tree.Epoch, 0).UTC().Format(time.RFC3339),
			CreatorComment: "The date is fixed, so that the same build gives the same document.",
		},
	}
	relate := func(from, how, to string) {
		doc.Relationships = append(doc.Relationships, &spdx.Relationship{
			RefA: common.MakeDocElementID("", from), Relationship: how, RefB: common.MakeDocElementID("", to),
		})
	}
	relate(self, common.TypeRelationshipDescribe, subject.id)
	defined := map[string]bool{}
	for _, e := range b.elements {
		doc.Packages = append(doc.Packages, e.spdx())
		for _, l := range e.license.Custom {
			if !defined[l.ID] {
				defined[l.ID] = true
				doc.OtherLicenses = append(doc.OtherLicenses, &spdx.OtherLicense{LicenseIdentifier: l.ID, LicenseName: l.Name, ExtractedText: l.Text})
			}
		}
		for _, id := range e.contains {
			relate(e.id, common.TypeRelationshipContains, id)
		}
	}
	return marshal(doc)
}

func (e *element) spdx() *spdx.Package {
	p := &spdx.Package{
		PackageSPDXIdentifier: common.ElementID(e.id), PackageName: e.name, PackageVersion: e.version, PackageFileName: e.path,
		PackageComment: e.comment, PrimaryPackagePurpose: spdxPurposes[e.kind],
		PackageDownloadLocation: "NOASSERTION", IsFilesAnalyzedTagPresent: true,
	}
	if e.kind == subjectKind { // Syft 1.44 and Grype 0.110 crash on a subject without one
		p.PackageSupplier = &common.Supplier{Supplier: "NOASSERTION"}
	}
	if e.kind == debKind {
		p.PackageLicenseDeclared = cmp.Or(e.license.Expression, "NOASSERTION")
	}
	if e.source != "" { // Trivy reads the source package from exactly this phrase
		p.PackageSourceInfo = "built package from: " + e.source + " " + e.sourceVersion
	}
	if e.sha256 != "" {
		p.PackageChecksums = []common.Checksum{{Algorithm: common.SHA256, Value: e.sha256}}
	}
	for _, ref := range []spdx.PackageExternalReference{
		{Category: common.CategoryPackageManager, RefType: common.TypePackageManagerPURL, Locator: e.purl},
		{Category: common.CategorySecurity, RefType: common.TypeSecurityCPE23Type, Locator: e.cpe},
	} {
		if ref.Locator != "" {
			p.PackageExternalReferences = append(p.PackageExternalReferences, &ref)
		}
	}
	return p
}
