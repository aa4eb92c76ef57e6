// Package kubeletconfig knows kubelet's KubeletConfiguration: which fields it has,
// and which defaults kubelet loses when a field is set.
//
// A configuration is a decoded JSON object whose numbers are json.Number.
package kubeletconfig

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/nodebake/nodebake/internal/yamldoc"
)

// APIVersion and Kind identify kubelet's configuration file.
const (
	APIVersion = "kubelet.config.k8s.io/v1beta1"
	Kind       = "KubeletConfiguration"
)

//go:generate go run -C ../../../ci/tools/kubeletfields . ../../../internal/spec/kubeletconfig/fields.json

//go:embed fields.json
var fieldsJSON []byte

// fieldTable is generated from the types of Kubernetes 1.Minor, which has every field of the releases before it.
type fieldTable struct {
	Minor int
	Root  *field
}

type field struct {
	// Type is "object", "map", "list", or a key of scalars.
	Type string
	// Fields are an object's, and Item is that of a map or a list.
	Fields map[string]*field
	Item   *field
}

var knownFields = sync.OnceValue(func() (table fieldTable) {
	if err := json.Unmarshal(fieldsJSON, &table); err != nil {
		panic(err)
	}
	return table
})

// Problem is a setting that kubelet would refuse or ignore. It quotes no value.
type Problem struct{ Field, Message string }

func (p Problem) Error() string { return p.Field + ": " + p.Message }

// Check returns the problems of config, a whole configuration or a patch of one, with their
// fields below prefix. version is the Kubernetes release that will read it, or "" if that is
// not known. Unknown keys pass only for a release that is newer than this package.
func Check(config map[string]any, prefix, version string) []Problem {
	var minor int
	_, _ = fmt.Sscanf(version, "1.%d", &minor) // an unknown version leaves 0
	c := checker{allowUnknown: minor > knownFields().Minor}
	c.object(prefix, knownFields().Root, config)
	for _, name := range slices.Sorted(maps.Keys(stringRules)) {
		c.strings(yamldoc.Key(prefix, name), stringRules[name], config[name])
	}
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		if word, _ := config[name].(string); word != "" && !c.allowUnknown && !slices.Contains(choices[name], word) {
			c.add(yamldoc.Key(prefix, name), "want one of "+strings.Join(choices[name], ", "))
		}
	}
	return c.problems
}

type checker struct {
	allowUnknown bool
	problems     []Problem
}

func (c *checker) add(path, message string) {
	c.problems = append(c.problems, Problem{Field: path, Message: message})
}

func (c *checker) value(path string, f *field, value any) {
	if value == nil {
		return // in a patch, null deletes the field
	}
	switch f.Type {
	case "object", "map":
		entries, ok := value.(map[string]any)
		if !ok {
			c.add(path, "want a mapping such as {key: value}")
			return
		}
		c.object(path, f, entries)
	case "list":
		items, ok := value.([]any)
		if !ok {
			c.add(path, "want a list such as [a, b]")
			return
		}
		for i, item := range items {
			c.value(yamldoc.Index(path, i), f.Item, item)
		}
	default:
		if want := scalars[f.Type]; !want.accepts(value) {
			c.add(path, "want "+want.description)
		}
	}
}

func (c *checker) object(path string, f *field, entries map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		member := f.Item
		if f.Type == "object" {
			member = f.Fields[key]
		}
		if member == nil {
			c.unknown(path, key, slices.Sorted(maps.Keys(f.Fields)))
			continue
		}
		c.value(yamldoc.Key(path, key), member, entries[key])
	}
}

// strings checks the text of a field whose type value has checked.
func (c *checker) strings(path string, rule stringRule, value any) {
	switch value := value.(type) {
	case string:
		if rule.keys == nil && !rule.want.accepts(value) {
			c.add(path, "want "+rule.want.description)
		}
	case map[string]any:
		if rule.keys == nil {
			return
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if !slices.Contains(rule.keys, key) {
				c.unknown(path, key, rule.keys)
				continue
			}
			c.strings(yamldoc.Key(path, key), stringRule{want: rule.want}, value[key])
		}
	}
}

func (c *checker) unknown(path, key string, known []string) {
	const mostListed = 10
	if c.allowUnknown {
		return
	}
	path = yamldoc.Key(path, key)
	switch meant := yamldoc.Closest(key, known); {
	case meant != "":
		c.add(path, fmt.Sprintf("unknown key; did you mean %q?", meant))
	case len(known) <= mostListed:
		c.add(path, "unknown key; the keys here are "+strings.Join(known, ", "))
	default:
		c.add(path, fmt.Sprintf("unknown key; kubelet has no such setting up to 1.%d. "+
			"For a later release's, name that in kubernetes.version", knownFields().Minor))
	}
}
