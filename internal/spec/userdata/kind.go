package userdata

import (
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// Kind is what a document is, in words that fit a message.
type Kind string

// The kinds of document.
const (
	// NodeConfig is also any text that is nothing else, so that its parser says what is wrong.
	NodeConfig Kind = "a node config"
	// EKS is the document node.eks.aws, kind NodeConfig.
	EKS         Kind = "an EKS NodeConfig"
	CloudConfig Kind = "a cloud-config"
	Script      Kind = "a shell script"
	Boothook    Kind = "a cloud-boothook"
	// StartupScript is what a cloud's guest agent would run. It arrives beside the user data.
	StartupScript Kind = "a startup script"
	// SecretsBoothook fetches the real user data from AWS Secrets Manager or Parameter Store.
	SecretsBoothook Kind = "the secrets boothook of Cluster API's AWS provider"
	// Template is a Jinja template that shows its kind only once it is rendered.
	Template Kind = "a Jinja template"
	// Include is a list of URLs, or one URL and nothing else.
	Include      Kind = "an #include list"
	Ignition     Kind = "an Ignition config"
	Bottlerocket Kind = "Bottlerocket's settings"
	// CloudInit is one of cloud-init's rarer formats.
	CloudInit Kind = "a cloud-config archive, JSON patch or part handler"
	Foreign   Kind = "a document for another program"
)

// SecretsFile is what a SecretsBoothook writes.
const SecretsFile = "/etc/secret-userdata.txt"

// mediaTypes has a type for each kind that its text alone may not show.
var mediaTypes = map[Kind]string{
	EKS:           "application/node.eks.aws",
	CloudConfig:   "text/cloud-config",
	Script:        "text/x-shellscript",
	Boothook:      "text/cloud-boothook",
	StartupScript: "text/x-startup-script",
}

var (
	oneURL            = lazyregexp.New(`\A(?:https?|s3|gs|file)://.+\z`)
	bottlerocketTable = lazyregexp.New(`(?m)^\s*\[settings[.\]]`)
	includePrefix     = lazyregexp.New(`^(?i:#include(-once)?)`)
)

// IsScript reports whether a document of this kind is run.
func (k Kind) IsScript() bool { return k == Script || k == Boothook || k == StartupScript }

// CutTemplateHeader returns text without the first line that marks it as a Jinja template.
func CutTemplateHeader(text string) (rest string, isTemplate bool) {
	first, rest, _ := strings.Cut(strings.TrimLeft(text, " \t\n"), "\n")
	if strings.EqualFold(strings.Join(strings.Fields(first), ""), "##template:jinja") {
		return rest, true
	}
	return text, false
}

// IsTemplate reports whether a part is in one of cloud-init's formats, and is to be rendered first.
func (p Part) IsTemplate() bool {
	_, hasHeader := CutTemplateHeader(string(p.Data))
	return hasHeader && slices.Contains([]Kind{CloudConfig, Script, Boothook, Include, Template}, p.Kind)
}

// IsURL reports whether text is one line, with a URL that user data may point at.
func IsURL(text string) bool { return oneURL.MatchString(text) }

// IsLoneURL reports whether a part is one URL and nothing else, which is not among cloud-init's formats.
func (p Part) IsLoneURL() bool { return IsURL(strings.TrimSpace(string(p.Data))) }

// Locations returns the URLs in a part of the kind Include.
func (p Part) Locations() []string {
	var all []string
	for line := range strings.Lines(string(p.Data)) {
		line = strings.TrimSpace(includePrefix.ReplaceAllString(strings.TrimSpace(line), ""))
		if line != "" && line[0] != '#' {
			all = append(all, line)
		}
	}
	return all
}

// WithText returns the part with the text that its template has rendered, which may be the first to show its kind.
func (p Part) WithText(text string) Part {
	p.Kind, p.Data = kindOf(text, p.MediaType), []byte(text)
	return p
}

// kindOf goes by the first line, as cloud-init does, and then by the media type.
func kindOf(text, mediaType string) Kind {
	text, isTemplate := CutTemplateHeader(text)
	start := strings.ToLower(strings.TrimSpace(text[:min(len(text), 1024)]))
	has := func(prefix string) bool { return strings.HasPrefix(start, prefix) }
	switch {
	case mediaType == mediaTypes[StartupScript]:
		return StartupScript
	case has("#cloud-boothook"), mediaType == mediaTypes[Boothook]:
		if scriptAssigns(text, SecretsFile) {
			return SecretsBoothook
		}
		return Boothook
	case has("#cloud-config-"), has("#part-handler"), strings.HasPrefix(mediaType, "text/cloud-config-"), mediaType == "text/part-handler":
		return CloudInit
	case has("#cloud-config"):
		return CloudConfig
	case has("#!"), strings.HasPrefix(mediaType, mediaTypes[Script]):
		return Script
	case has("#include"), strings.HasPrefix(mediaType, "text/x-include"), IsURL(strings.TrimSpace(text)):
		return Include
	}
	keys := topLevel(text)
	_, isIgnition := keys["ignition"]
	switch {
	// Some tools call every part a cloud-config.
	case strings.HasPrefix(keys["apiVersion"], "nodebake/"):
		return NodeConfig
	case strings.HasPrefix(keys["apiVersion"], "node.eks.aws/"), mediaType == mediaTypes[EKS]:
		return EKS
	case mediaType == mediaTypes[CloudConfig]:
		return CloudConfig
	case keys == nil && bottlerocketTable.MatchString(text):
		return Bottlerocket
	case isTemplate:
		return Template
	case isIgnition:
		return Ignition
	}
	switch mediaType {
	case "", "text/plain", "text/yaml", "text/x-yaml", "application/yaml", "application/x-yaml", "application/json", "text/jinja2",
		"application/octet-stream", "application/gzip", "application/x-gzip":
		return NodeConfig
	}
	return Foreign
}

// topLevel returns the keys of a YAML or JSON document, and none for other text.
func topLevel(text string) map[string]string {
	doc, problem := yamldoc.Parse([]byte(text))
	if problem != nil {
		return nil
	}
	return doc.TopLevel()
}
