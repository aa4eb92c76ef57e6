package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// merger holds the settings of cloud-init's mergers, by their names. One that is absent leaves values of its type as they are.
type merger map[string][]string

var (
	defaultMerger = merger{"dict": {"replace"}, "list": nil, "str": nil}
	mergerCall    = lazyregexp.New(`^(\w+)\((.*)\)$`)
	errMergeHow   = errors.New(`want the mergers list, dict and str, such as "list(append)+dict(no_replace,recurse_list)+str()"`)
)

// Merge merges cloud-configs in order, as cloud-init does. replaced has the keys that a part without merge settings has overwritten.
func Merge(parts []userdata.Part) (text []byte, replaced []string, err error) {
	if len(parts) == 1 {
		return parts[0].Data, nil, nil
	}
	merged := &yaml.Node{Kind: yaml.MappingNode}
	for _, p := range parts {
		if !contentLine.Match(p.Data) {
			continue
		}
		root, err := expand(p.Data)
		if err != nil {
			return nil, nil, err
		}
		m, err := takeMerger(root, p.MergeType)
		if err != nil {
			return nil, nil, fmt.Errorf("merge_how or Merge-Type of %s: %w", cmp.Or(p.Name, "a part"), err)
		}
		if len(m) == 0 {
			m, replaced = defaultMerger, append(replaced, sharedCollections(merged, root)...)
		}
		merged = m.merge(merged, root)
	}
	text, err = yaml.Dump(merged, yaml.WithLineWidth(-1))
	slices.Sort(replaced)
	return append([]byte("#cloud-config\n"), text...), slices.Compact(replaced), err
}

// expand parses a cloud-config into nodes that have no alias and no comment.
func expand(text []byte) (*yaml.Node, error) {
	doc, problem := yamldoc.Parse(text)
	if problem != nil {
		return nil, errors.New(problem.String())
	}
	root, problem := doc.Expanded()
	if problem != nil {
		return nil, errors.New(problem.String())
	}
	dropComments(root)
	return root, nil
}

func dropComments(n *yaml.Node) {
	n.HeadComment, n.LineComment, n.FootComment = "", "", ""
	for _, child := range n.Content {
		dropComments(child)
	}
}

// sharedCollections returns the keys that both mappings have, and that hold a list or a mapping in the first.
func sharedCollections(earlier, later *yaml.Node) []string {
	var keys []string
	for pair := range slices.Chunk(earlier.Content, 2) {
		if len(pair[1].Content) > 0 && keyIndex(later, pair[0].Value) >= 0 {
			keys = append(keys, pair[0].Value)
		}
	}
	return keys
}

// takeMerger removes a cloud-config's merge settings, and returns them together with those of its MIME header.
func takeMerger(root *yaml.Node, header string) (merger, error) {
	m := merger{}
	for _, key := range []string{"merge_how", "merge_type"} {
		i := keyIndex(root, key)
		if i < 0 {
			continue
		}
		setting := root.Content[i+1]
		root.Content = slices.Delete(root.Content, i, i+2)
		if isNull(setting) {
			continue
		}
		if err := m.addSetting(setting); err != nil {
			return nil, err
		}
		break
	}
	return m, m.addCalls(header)
}

// addSetting reads text, or a list in which each item is {name, settings} or [name, settings...].
func (m merger) addSetting(setting *yaml.Node) error {
	if setting.Kind == yaml.ScalarNode {
		return m.addCalls(setting.Value)
	}
	for _, item := range setting.Content {
		var named struct {
			Name     string
			Settings []string
		}
		var words []string
		switch {
		case item.Decode(&named) == nil:
			words = append([]string{named.Name}, named.Settings...)
		case item.Decode(&words) != nil || len(words) == 0:
			return errMergeHow
		}
		if err := m.add(words[0], words[1:]); err != nil {
			return err
		}
	}
	return nil
}

// addCalls reads the form "list(append)+dict()".
func (m merger) addCalls(text string) error {
	for call := range strings.SplitSeq(strings.ReplaceAll(strings.ToLower(text), "-", "_"), "+") {
		call = strings.Join(strings.Fields(call), "")
		if call == "" {
			continue
		}
		match := mergerCall.FindStringSubmatch(call)
		if match == nil {
			return errMergeHow
		}
		if err := m.add(match[1], strings.Split(match[2], ",")); err != nil {
			return err
		}
	}
	return nil
}

// add keeps the first settings for each merger.
func (m merger) add(name string, settings []string) error {
	name = strings.TrimPrefix(name, "m_")
	if _, known := defaultMerger[name]; !known {
		return errMergeHow
	}
	if _, set := m[name]; !set {
		m[name] = settings
	}
	return nil
}

func (m merger) has(name string, settings ...string) bool {
	return slices.ContainsFunc(settings, func(s string) bool { return slices.Contains(m[name], s) })
}

// merge chooses the merger by the type of the earlier value, which it may change.
func (m merger) merge(earlier, later *yaml.Node) *yaml.Node {
	name := typeName(earlier)
	if _, used := m[name]; !used {
		return earlier
	}
	switch {
	case name == "dict":
		return m.mergeMappings(earlier, later)
	case name == "list":
		return m.mergeLists(earlier, later)
	case m.has("str", "append") && typeName(later) == "str":
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: earlier.Value + later.Value}
	}
	return later
}

func (m merger) mergeMappings(earlier, later *yaml.Node) *yaml.Node {
	if later.Kind != yaml.MappingNode {
		return earlier
	}
	for pair := range slices.Chunk(later.Content, 2) {
		switch i, value := keyIndex(earlier, pair[0].Value), pair[1]; {
		case i < 0:
			earlier.Content = append(earlier.Content, pair...)
		case isNull(value) && m.has("dict", "allow_delete"):
			earlier.Content = slices.Delete(earlier.Content, i, i+2)
		case m.has("dict", "replace"):
			earlier.Content[i+1] = value
		case value.Kind == yaml.MappingNode, m.recurses("dict", value):
			earlier.Content[i+1] = m.merge(earlier.Content[i+1], value)
		}
	}
	return earlier
}

func (m merger) mergeLists(earlier, later *yaml.Node) *yaml.Node {
	switch {
	case later.Kind != yaml.SequenceNode && m.has("list", "append", "prepend", "no_replace"):
	case later.Kind != yaml.SequenceNode:
		return later
	case m.has("list", "append"):
		earlier.Content = slices.Concat(earlier.Content, later.Content)
	case m.has("list", "prepend"):
		earlier.Content = slices.Concat(later.Content, earlier.Content)
	case m.has("list", "replace") || !m.has("list", "no_replace"):
		// Items are replaced one for one, and the later list's further ones are dropped.
		for i, item := range later.Content[:min(len(earlier.Content), len(later.Content))] {
			if m.recurses("list", item) {
				item = m.merge(earlier.Content[i], item)
			}
			earlier.Content[i] = item
		}
	}
	return earlier
}

// recurses reports whether a merger is told to merge values of this one's type too.
func (m merger) recurses(name string, value *yaml.Node) bool {
	return m.has(name, "recurse_"+typeName(value)) || value.Kind == yaml.SequenceNode && m.has(name, "recurse_array")
}

// typeName returns the name of the merger for a value, or "" for a number, a boolean or a null.
func typeName(n *yaml.Node) string {
	return map[string]string{"!!map": "dict", "!!seq": "list", "!!str": "str"}[n.ShortTag()]
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// keyIndex returns the index of a key in a mapping's Content, or -1.
func keyIndex(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}
