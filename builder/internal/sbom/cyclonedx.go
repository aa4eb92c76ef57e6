package sbom

import (
	"bytes"

	cdx "github.com/CycloneDX/cyclonedx-go"
)

var cycloneDXTypes = map[kind]cdx.ComponentType{
	subjectKind:   cdx.ComponentTypePlatform,
	systemKind:    cdx.ComponentTypeOS,
	rootKind:      cdx.ComponentTypePlatform,
	debKind:       cdx.ComponentTypeLibrary,
	binaryKind:    cdx.ComponentTypeApplication,
	fileKind:      cdx.ComponentTypeFile,
	moduleKind:    cdx.ComponentTypeLibrary,
	containerKind: cdx.ComponentTypeContainer,
}

// CycloneDX returns the BOM as CycloneDX 1.6 in JSON.
func (b *BOM) CycloneDX() ([]byte, error) {
	var components []cdx.Component
	var dependencies []cdx.Dependency
	// The list is flat, since Trivy reads no nested component.
	for _, e := range b.elements {
		components = append(components, e.cycloneDX())
		if len(e.contains) > 0 {
			dependencies = append(dependencies, cdx.Dependency{Ref: e.id, Dependencies: &e.contains})
		}
	}
	bom := cdx.NewBOM()
	bom.SerialNumber, bom.Components, bom.Dependencies = b.serial.URN(), new(components[1:]), &dependencies
	tool := cdx.Component{Type: cdx.ComponentTypeApplication, Name: "nodebake", Version: b.nodebake}
	bom.Metadata = &cdx.Metadata{Component: &components[0], Tools: &cdx.ToolsChoice{Components: &[]cdx.Component{tool}}}
	var out bytes.Buffer
	encoder := cdx.NewBOMEncoder(&out, cdx.BOMFileFormatJSON).SetPretty(true).SetEscapeHTML(false)
	err := encoder.EncodeVersion(bom, cdx.SpecVersion1_6)
	return out.Bytes(), err
}

func (e *element) cycloneDX() cdx.Component {
	c := cdx.Component{
		BOMRef: e.id, Type: cycloneDXTypes[e.kind], Name: e.name, Version: e.version,
		Description: e.comment, PackageURL: e.purl, CPE: e.cpe,
	}
	if e.sha256 != "" {
		c.Hashes = &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: e.sha256}}
	}
	if e.path != "" {
		c.Evidence = &cdx.Evidence{Occurrences: &[]cdx.EvidenceOccurrence{{Location: e.path}}}
	}
	if e.license.Expression != "" {
		c.Licenses = &cdx.Licenses{{Expression: e.license.Expression, Acknowledgement: new(cdx.LicenseAcknowledgementDeclared)}}
	}
	if len(e.license.Custom) > 0 { // In version 1.6, an expression has no place for the texts of its LicenseRefs.
		var texts cdx.Licenses
		for _, l := range e.license.Custom {
			texts = append(texts, cdx.LicenseChoice{License: &cdx.License{Name: l.ID, Text: &cdx.AttachedText{Content: l.Text}}})
		}
		c.Evidence = &cdx.Evidence{Licenses: &texts}
	}
	if e.source != "" && (e.source != e.name || e.sourceVersion != e.version) {
		// In this format neither Trivy nor Syft takes the source package from the package URL.
		c.Properties = &[]cdx.Property{
			{Name: "aquasecurity:trivy:SrcName", Value: e.source}, {Name: "aquasecurity:trivy:SrcVersion", Value: e.sourceVersion},
			{Name: "syft:package:metadataType", Value: "dpkg-db-entry"},
			{Name: "syft:metadata:source", Value: e.source}, {Name: "syft:metadata:sourceVersion", Value: e.sourceVersion},
		}
	}
	return c
}
