package podmetadata

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/redact"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/manifests"
)

// secretAttributes are those of GCE's that hold credentials, or scripts that may.
var secretAttributes = []string{"bootstrap-kubeconfig", "kube-env", "kube-master-certs", "kubeconfig", "startup-script", "user-data"}

// findSecret returns where served holds a secret, or "". What cannot be read is taken to hold one.
func findSecret(served platform.UserData) string {
	parts, err := userdata.Unpack(served.Data)
	if err != nil || slices.ContainsFunc(parts, partHasSecret) {
		return served.Source
	}
	for _, name := range slices.Sorted(maps.Keys(served.Attributes)) {
		value := string(served.Attributes[name])
		if value != "" && (slices.Contains(secretAttributes, path.Base(name)) || looksSecret(name+": "+value)) {
			return "the metadata attribute " + name
		}
	}
	return ""
}

func partHasSecret(part userdata.Part) bool {
	switch part.Kind {
	case userdata.NodeConfig:
		config, err := manifests.ParseNodeConfig("", part.Data)
		return err != nil || nodeConfigHasSecret(config) || looksSecret(string(part.Data))
	case userdata.CloudConfig:
		config, _, err := cloudconfig.Parse(string(part.Data))
		return err != nil || cloudConfigHasSecret(config) || looksSecret(string(part.Data))
	}
	return true
}

func nodeConfigHasSecret(c *manifests.NodeConfig) bool {
	return c.Cluster.Token != "" || c.ControlPlane.CertificateKey != "" ||
		slices.ContainsFunc(c.Registries, func(r manifests.Registry) bool { return r.Password != "" }) ||
		slices.ContainsFunc(c.Files, func(f manifests.NodeFile) bool {
			mode, _ := f.Perm() // without one, the file is root's alone
			return fileHasSecret(mode, f.Content)
		}) ||
		looksSecret(strings.Join(slices.Concat(c.Hooks.BeforeKubelet, c.Hooks.AfterKubelet, []string{c.ControlPlane.KubeadmConfig}), "\n"))
}

func cloudConfigHasSecret(c *cloudconfig.Config) bool {
	return slices.ContainsFunc(c.Files, func(f cloudconfig.File) bool { return fileHasSecret(f.Mode, string(f.Content)) }) ||
		looksSecret(strings.Join(slices.Concat(c.BootCmd, c.RunCmd), "\n"))
}

// fileHasSecret takes a file that not everyone may read for one.
func fileHasSecret(mode uint32, content string) bool {
	return mode&0o004 == 0 || looksSecret(content)
}

var (
	comment = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	// noValue is a setting's value that is a switch, or says where the real one is.
	noValue = regexp.MustCompile(`(?m)[:= ][ \t]*["']?(true|false|null|\$\S*)["']?([\s,}\]]|$)`)
	query   = regexp.MustCompile(`\?[^\s"']*`)
	signed  = regexp.MustCompile(`(?i)sig|token|key|credential|password|secret`)
)

// looksSecret is for free text. A secret's own shape counts anywhere, and a setting that is named like one only if it has a value.
func looksSecret(text string) bool {
	text = query.ReplaceAllStringFunc(text, func(q string) string {
		if signed.MatchString(q) {
			return q
		}
		return ""
	})
	settings := noValue.ReplaceAllString(comment.ReplaceAllString(text, ""), "\n")
	return redact.Known(text, nil) != text || redact.All(settings, nil) != settings
}
