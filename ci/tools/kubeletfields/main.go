// Command kubeletfields writes the table of KubeletConfiguration's fields that
// internal/spec/kubeletconfig embeds. It is a module of its own, so that the
// product does not depend on kubelet's types.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	logsv1 "k8s.io/component-base/logs/api/v1"
	"k8s.io/kubelet/config/v1beta1"
)

// field is kubeletconfig's type of the same name.
type field struct {
	Type   string            `json:"type"`
	Fields map[string]*field `json:"fields,omitempty"`
	Item   *field            `json:"item,omitempty"`
}

// customTypes decode themselves.
var customTypes = map[reflect.Type]string{
	reflect.TypeFor[metav1.Duration]():           "duration",
	reflect.TypeFor[logsv1.TimeOrMetaDuration](): "durationOrNanoseconds",
	reflect.TypeFor[metav1.Time]():               "string",
	reflect.TypeFor[resource.Quantity]():         "quantity",
	reflect.TypeFor[resource.QuantityValue]():    "quantity",
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: kubeletfields FILE")
	}
	table := struct {
		Minor int    `json:"minor"`
		Root  *field `json:"root"`
	}{kubeletMinor(), describe(reflect.TypeFor[v1beta1.KubeletConfiguration]())}
	data, err := json.Marshal(table)
	if err != nil {
		log.Fatal(err)
	}
	// A line for each field keeps a new release's diff readable.
	text := strings.ReplaceAll(string(data), `},"`, "},\n\"") + "\n"
	if err := os.WriteFile(os.Args[1], []byte(text), 0o644); err != nil {
		log.Fatal(err)
	}
}

func kubeletMinor() (minor int) {
	info, _ := debug.ReadBuildInfo()
	i := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == "k8s.io/kubelet" })
	if _, err := fmt.Sscanf(info.Deps[i].Version, "v0.%d.", &minor); err != nil {
		log.Fatal(err)
	}
	return minor
}

func describe(t reflect.Type) *field {
	if name, ok := customTypes[t]; ok {
		return &field{Type: name}
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		log.Fatalf("%s decodes itself: add it to customTypes", t)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem())
	case reflect.Slice:
		return &field{Type: "list", Item: describe(t.Elem())}
	case reflect.Map:
		return &field{Type: "map", Item: describe(t.Elem())}
	case reflect.Struct:
		f := &field{Type: "object", Fields: map[string]*field{}}
		for _, member := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name != "" && name != "-" {
				f.Fields[name] = describe(member.Type)
			}
		}
		return f
	}
	return &field{Type: t.Kind().String()}
}
