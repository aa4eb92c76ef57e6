package joinconfig

import (
	"bytes"
	"errors"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// base is the user's node config. It is edited as YAML, so that every value keeps its spelling.
type base struct {
	name string
	root *yaml.Node
}

func parseBase(name string, data []byte) (*base, error) {
	b := &base{name: name, root: &yaml.Node{Kind: yaml.MappingNode}}
	if data == nil {
		return b, nil
	}
	doc, p := yamldoc.Parse(data)
	if p == nil {
		b.root, p = doc.Expanded()
	}
	if p != nil {
		problem := manifests.Problem{File: name, Line: p.Line, Column: p.Column, Field: p.Field, Message: p.Message}
		return nil, &manifests.ValidationError{Problems: []manifests.Problem{problem}}
	}
	return b, nil
}

func (b *base) invalid(field, message string) error {
	return &manifests.ValidationError{Problems: []manifests.Problem{{File: b.name, Field: field, Message: message}}}
}

// child returns a mapping's value for key, or nil.
func child(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

func (b *base) find(path ...string) *yaml.Node {
	n := b.root
	for _, key := range path {
		n = child(n, key)
	}
	return n
}

func (b *base) text(path ...string) string {
	if n := b.find(path...); n != nil && n.ShortTag() != "!!null" {
		return n.Value
	}
	return ""
}

func (b *base) set(value string, path ...string) { b.ensure(path...).SetString(value) }

func (b *base) setValue(value any, path ...string) error { return b.ensure(path...).Encode(value) }

// ensure returns the node at path, adding it if necessary.
func (b *base) ensure(path ...string) *yaml.Node {
	n := b.root
	for _, key := range path {
		if n.Kind != yaml.MappingNode {
			*n = yaml.Node{Kind: yaml.MappingNode}
		}
		next := child(n, key)
		if next == nil {
			next = &yaml.Node{}
			n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, next)
		}
		n = next
	}
	return n
}

// complete fills in the role and the cluster, and returns the config as the agent will read it and as text.
func (b *base) complete(role string, cluster manifests.Cluster) (*manifests.NodeConfig, []byte, error) {
	for _, header := range [][2]string{{"apiVersion", manifests.APIVersion}, {"kind", manifests.KindNode}} {
		if b.text(header[0]) == "" {
			b.set(header[1], header[0])
		}
	}
	b.set(role, "role")
	// The base may be an earlier output, or have another way in.
	if old := child(b.root, "cluster"); old != nil {
		*old = yaml.Node{Kind: yaml.MappingNode}
	}
	b.set(cluster.Server, "cluster", "server")
	b.set(cluster.CA, "cluster", "ca")
	b.set(cluster.Token, "cluster", "token")

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(b.root), encoder.Close()); err != nil {
		return nil, nil, err
	}
	config, err := manifests.ParseNodeConfig(b.name, text.Bytes())
	if invalid, ok := errors.AsType[*manifests.ValidationError](err); ok {
		// These are places in a text that the user does not see.
		for i := range invalid.Problems {
			invalid.Problems[i].Line, invalid.Problems[i].Column = 0, 0
		}
	}
	return config, text.Bytes(), err
}
