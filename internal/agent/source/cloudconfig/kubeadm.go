package cloudconfig

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/shell"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// SuccessDir is made by a placeholder among Cluster API's files.
	SuccessDir = "/run/cluster-api"
	// SuccessFile is what Cluster API's commands write once kubeadm has succeeded.
	SuccessFile = SuccessDir + "/bootstrap-success.complete"

	kubeadmGroup = "kubeadm.k8s.io/"
)

// Kubeadm is what the kubeadm configuration among the files says. Any field may be empty.
type Kubeadm struct {
	// Role is one of a node config's.
	Role, NodeName string
	// Version has no leading "v".
	Version string
	Secrets []string
}

// Kubeadm reads what it can: judging the configuration is kubeadm's job.
func (c *Config) Kubeadm() Kubeadm {
	var k Kubeadm
	for _, f := range c.Files {
		// This only saves parsing the other files.
		if !bytes.Contains(f.Content, []byte(kubeadmGroup)) {
			continue
		}
		for _, text := range regexp.MustCompile(`(?m)^---.*$`).Split(string(f.Content), 20) {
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
		if m := regexp.MustCompile(`^v?(\d+\.\d+[^+]*)`).FindStringSubmatch(version); m != nil {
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
	for _, keys := range [][]string{{"certificateKey"}, {"controlPlane", "certificateKey"}, {"discovery", "tlsBootstrapToken"}, {"discovery", "bootstrapToken", "token"}} {
		if secret, _ := find(keys...); secret != "" {
			// The part of a token before the dot is its public name.
			k.Secrets = append(k.Secrets, secret[strings.Index(secret, ".")+1:])
		}
	}
}

// AfterSuccessFile returns the part of runcmd after the statement that writes SuccessFile, if one does.
func (c *Config) AfterSuccessFile() (rest string, found bool) {
	return shell.AfterWrite(strings.Join(c.RunCmd, "\n"), SuccessFile)
}

// PreparesSuccessFile reports whether runcmd writes SuccessFile, or write_files makes its directory.
func (c *Config) PreparesSuccessFile() bool {
	_, written := c.AfterSuccessFile()
	return written || slices.ContainsFunc(c.Files, func(f File) bool { return path.Dir(f.Path) == SuccessDir })
}

// Writes reports whether one of the files has this path.
func (c *Config) Writes(name string) bool {
	return slices.ContainsFunc(c.Files, func(f File) bool { return f.Path == name })
}
