package schema

import (
	"bytes"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

const kubeadmGroup = "kubeadm.k8s.io/"

var (
	documentSeparator = lazyregexp.New(`(?m)^---.*$`)
	versionNumber     = lazyregexp.New(`^v?(\d+\.\d+[^+]*)`)
	// secretFields are those of an InitConfiguration or a JoinConfiguration.
	secretFields = [][]string{
		{"certificateKey"}, {"controlPlane", "certificateKey"}, {"discovery", "tlsBootstrapToken"}, {"discovery", "bootstrapToken", "token"},
	}
)

// Kubeadm has settings from the kubeadm configuration among the files. Any field may be empty.
type Kubeadm struct {
	// Role is one of a node config's.
	Role, NodeName string
	// Version has no leading "v".
	Version string
	secrets []string
}

// Kubeadm reads what it can: validating the configuration is kubeadm's job.
func (d *Document) Kubeadm() Kubeadm {
	var k Kubeadm
	for _, f := range d.Files {
		// This only saves parsing the other files.
		if !bytes.Contains(f.Content, []byte(kubeadmGroup)) {
			continue
		}
		for _, text := range documentSeparator.Split(string(f.Content), 20) {
			if doc, problem := yamldoc.Parse([]byte(text)); problem == nil {
				k.read(doc)
			}
		}
	}
	return k
}

func (k *Kubeadm) read(doc *yamldoc.Document) {
	find := func(keys ...string) (text string, found bool) {
		v := doc.Root()
		for _, name := range keys {
			entries, _ := v.Entries()
			i := slices.IndexFunc(entries, func(e value) bool { return e.Name == name })
			if i < 0 || entries[i].IsNull() {
				return "", false
			}
			v = entries[i]
		}
		text, _ = v.Scalar()
		return text, true
	}
	if apiVersion, _ := find("apiVersion"); !strings.HasPrefix(apiVersion, kubeadmGroup) {
		return
	}
	switch kind, _ := find("kind"); kind {
	case "ClusterConfiguration":
		// Labels such as "stable" name no version.
		version, _ := find("kubernetesVersion")
		if m := versionNumber.FindStringSubmatch(version); m != nil {
			k.Version = m[1]
		}
		return
	case "InitConfiguration":
		k.Role = manifests.RoleControlPlaneInit
	case "JoinConfiguration":
		k.Role = manifests.RoleWorker
		if _, found := find("controlPlane"); found {
			k.Role = manifests.RoleControlPlaneJoin
		}
	default:
		return
	}
	k.NodeName, _ = find("nodeRegistration", "name")
	for _, keys := range secretFields {
		if secret, _ := find(keys...); secret != "" {
			// The part of a token before the dot is its public ID.
			k.secrets = append(k.secrets, secret[strings.Index(secret, ".")+1:])
		}
	}
}
