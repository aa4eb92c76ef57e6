package cloudconfig

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/userdata"
)

// Fact is something that a template can ask about the machine.
type Fact string

// The facts.
const (
	Hostname   Fact = "host name"
	LocalIPv4  Fact = "IPv4 address"
	InstanceID Fact = "instance ID"
	Region     Fact = "region"
	Zone       Fact = "zone"
	CloudName  Fact = "platform"
)

const supported = "the agent fills in only ds.meta_data.{hostname,local_hostname,local_ipv4,instance_id} and " +
	`v1.{local_hostname,instance_id,region,availability_zone,cloud_name}, each with an optional .split(".")[0]`

// Render fills in a cloud-config's variables, if its first line says that it
// is a template. The result is not a template, and has the same line numbers.
func Render(text string, lookup func(Fact) (string, error)) (string, error) {
	rest, isTemplate := userdata.CutTemplateHeader(text)
	if !isTemplate {
		return text, nil
	}
	var out strings.Builder
	out.WriteString(strings.Repeat("\n", strings.Count(text[:len(text)-len(rest)], "\n")))
	opening := regexp.MustCompile(`\{[{%#]`)
	values := map[string]string{}
	for {
		at := opening.FindStringIndex(rest)
		if at == nil {
			return out.String() + rest, nil
		}
		out.WriteString(rest[:at[0]])
		rest = rest[at[0]:]
		tag := rest[:2]
		if end := strings.IndexAny(rest, "}\n"); end > 0 && rest[end] == '}' {
			if tag = rest[:end+1]; strings.HasPrefix(rest[end:], "}}") {
				tag = rest[:end+2]
			}
		}
		if values[tag] == "" {
			value, err := evaluate(tag, lookup)
			if err != nil {
				return "", fmt.Errorf("line %d: %w", strings.Count(out.String(), "\n")+1, err)
			}
			values[tag] = value
		}
		out.WriteString(values[tag])
		rest = rest[len(tag):]
	}
}

func evaluate(tag string, lookup func(Fact) (string, error)) (string, error) {
	expression, opened := strings.CutPrefix(tag, "{{")
	expression, closed := strings.CutSuffix(expression, "}}")
	name := regexp.MustCompile(`\[ *["']([\w-]+)["'] *\]`).ReplaceAllString(strings.TrimSpace(expression), ".$1")
	name, short := strings.CutSuffix(strings.ReplaceAll(name, "'", `"`), `.split(".")[0]`)
	fact, alwaysShort := variable(strings.NewReplacer("local-", "local_", "instance-", "instance_", "meta-data", "meta_data").Replace(name))
	if !opened || !closed || fact == "" {
		return "", fmt.Errorf("the Jinja %.80s is not supported: %s", tag, supported)
	}
	value, err := lookup(fact)
	if err != nil {
		return "", err
	}
	if short || alwaysShort {
		value, _, _ = strings.Cut(value, ".")
	}
	if value == "" {
		return "", fmt.Errorf("the Jinja %s has no value: this platform gives no %s", tag, fact)
	}
	// It lands in YAML and in shell commands, with whatever quotes the template has.
	if !regexp.MustCompile(`^\w[\w.:/-]{0,252}$`).MatchString(value) {
		return "", fmt.Errorf("the Jinja %s cannot be filled in: the platform's %s, %.80q, is not one plain word", tag, fact, value)
	}
	return value, nil
}

func variable(name string) (fact Fact, short bool) {
	// cloud-init gives the names under v1 at the top as well.
	switch strings.TrimPrefix(name, "v1.") {
	case "local_hostname":
		return Hostname, true
	case "instance_id":
		return InstanceID, false
	case "region":
		return Region, false
	case "availability_zone":
		return Zone, false
	case "cloud_name":
		return CloudName, false
	}
	switch name {
	case "ds.meta_data.hostname", "ds.meta_data.local_hostname":
		return Hostname, false
	case "ds.meta_data.local_ipv4":
		return LocalIPv4, false
	case "ds.meta_data.instance_id":
		return InstanceID, false
	}
	return "", false
}
