package sbom

import (
	"time"

	"github.com/spdx/tools-golang/spdx/v2/common"
	spdx "github.com/spdx/tools-golang/spdx/v2/v2_3"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// SPDX returns the bill as SPDX 2.3 in JSON.
func (b *Bill) SPDX() ([]byte, error) {
	const self = "DOCUMENT"
	whole := b.elements[0]
	doc := spdx.Document{
		SPDXVersion: spdx.Version, DataLicense: spdx.DataLicense, SPDXIdentifier: self,
		DocumentName: whole.name, DocumentNamespace: home + "/spdx/" + whole.name + "-" + b.serial.String(),
		CreationInfo: &spdx.CreationInfo{
			Creators:       []common.Creator{{CreatorType: "Tool", Creator: "nodebake-" + b.nodebake}},
			Created:        time.Unix(tree.Epoch, 0).UTC().Format(time.RFC3339),
			CreatorComment: "The date is fixed, so that the same build gives the same document.",
		},
	}
	relate := func(from, how, to string) {
		doc.Relationships = append(doc.Relationships, &spdx.Relationship{RefA: common.MakeDocElementID("", from), Relationship: how, RefB: common.MakeDocElementID("", to)})
	}
	relate(self, common.TypeRelationshipDescribe, whole.id)
	for _, e := range b.elements {
		doc.Packages = append(doc.Packages, e.spdx())
		for _, id := range e.contains {
			relate(e.id, common.TypeRelationshipContains, id)
		}
	}
	return marshal(doc)
}

func (e *element) spdx() *spdx.Package {
	// The JSON schema has an underscore where the specification's text has a hyphen.
	purposes := [...]string{
		wholeKind: "FILE", systemKind: "OPERATING_SYSTEM", rootKind: "OTHER", debKind: "LIBRARY",
		programKind: "APPLICATION", fileKind: "FILE", moduleKind: "LIBRARY", containerKind: "CONTAINER",
	}
	p := &spdx.Package{
		PackageSPDXIdentifier: common.ElementID(e.id), PackageName: e.name, PackageVersion: e.version, PackageFileName: e.path,
		PackageComment: e.comment, PrimaryPackagePurpose: purposes[e.kind], PackageDownloadLocation: "NOASSERTION", IsFilesAnalyzedTagPresent: true,
	}
	if e.kind == wholeKind { // Syft 1.44 and Grype 0.110 crash on a subject without one
		p.PackageSupplier = &common.Supplier{Supplier: "NOASSERTION"}
	}
	if e.source != "" { // Trivy reads the source package from this very phrase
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
