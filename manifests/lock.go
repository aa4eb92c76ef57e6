package manifests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
)

// Lock pins every remote input of a recipe. Each part holds, as Recipe, a digest
// of the part of the recipe that it answers, so that a stale part is noticed and
// the others keep their pins. It names no mirror.
type Lock struct {
	APIVersion string             `json:"apiVersion"`
	Kind       string             `json:"kind"`
	Runtime    LockedRuntime      `json:"runtime"`
	Kubernetes []LockedKubernetes `json:"kubernetes"`
	Images     []LockedImage      `json:"images"`
	Downloads  []LockedDownload   `json:"downloads"`
	Base       LockedPackages     `json:"base"`
	Mounter    LockedPackages     `json:"mounter,omitzero"`
}

// LockedRuntime says what "auto" came to: each field is VersionDistro or an upstream release.
type LockedRuntime struct {
	Recipe     string `json:"recipe"`
	Containerd string `json:"containerd"`
	Runc       string `json:"runc"`
	CNI        string `json:"cni"`
}

// LockedKubernetes lists the images that one version's kubeadm names for a control plane.
type LockedKubernetes struct {
	Recipe  string   `json:"recipe"`
	Version string   `json:"version"`
	Images  []string `json:"images"`
}

// LockedImage pins a container image.
type LockedImage struct {
	Ref    string `json:"ref"`
	Arch   string `json:"arch"`
	Digest string `json:"digest"`
	// FromMirror says that the pin is a mirror's word and not the origin's.
	FromMirror bool `json:"fromMirror,omitempty"`
}

// LockedDownload pins a file.
type LockedDownload struct {
	Recipe     string `json:"recipe"`
	Name       string `json:"name"`
	Version    string `json:"version,omitempty"`
	SHA256     string `json:"sha256"`
	Size       int64  `json:"size"`
	FromMirror bool   `json:"fromMirror,omitempty"`
}

// LockedPackages pins all the packages of one root file system.
type LockedPackages struct {
	Recipe string `json:"recipe"`
	// Requested names the packages that the recipe asked for, which tells when one is taken out of it.
	Requested []string `json:"requested,omitempty"`
	// Sources has "REPOSITORY SUITE COMPONENT" for each list of the repositories that the packages are from.
	Sources  []string        `json:"sources,omitempty"`
	Packages []LockedPackage `json:"packages"`
}

// LockedPackage pins a .deb file.
type LockedPackage struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Arch    string `json:"arch"`
	// Repository is "debian", "debian-security" or the URL of a third party's, and Path is relative to it.
	Repository string `json:"repository"`
	Path       string `json:"path"`
	SHA256     string `json:"sha256"`
	Size       int64  `json:"size"`
}

var lockDigest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// checkDigests matters because digests become the names of files.
func (l *Lock) checkDigests() error {
	var pins [][2]string
	for _, d := range l.Downloads {
		pins = append(pins, [2]string{d.Name, "sha256:" + d.SHA256})
	}
	for _, i := range l.Images {
		pins = append(pins, [2]string{i.Ref, i.Digest})
	}
	for _, root := range []LockedPackages{l.Base, l.Mounter} {
		for _, p := range root.Packages {
			pins = append(pins, [2]string{p.Name, "sha256:" + p.SHA256})
		}
	}
	for _, pin := range pins {
		if !lockDigest.MatchString(pin[1]) {
			return fmt.Errorf("the lock's digest of %s, %q, is no SHA-256", pin[0], pin[1])
		}
	}
	return nil
}

// Marshal returns the lock as it is stored.
func (l *Lock) Marshal() ([]byte, error) { return marshalDocument(l) }

func marshalDocument(document any) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	err := enc.Encode(document)
	return out.Bytes(), err
}
