package main

import (
	"bytes"
	"encoding/gob"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/zclconf/go-cty/cty"

	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/builder"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/postprocessor"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/provisioner"
)

func specs() map[reflect.Type]hcldec.ObjectSpec {
	return map[reflect.Type]hcldec.ObjectSpec{
		reflect.TypeFor[builder.Config]():       new(builder.Builder).ConfigSpec(),
		reflect.TypeFor[postprocessor.Config](): new(postprocessor.PostProcessor).ConfigSpec(),
		reflect.TypeFor[provisioner.Config]():   new(provisioner.Provisioner).ConfigSpec(),
	}
}

// Later SDKs need a replace directive, which "go install" refuses, and a later go-cty cannot pass through gob.
func TestPinnedModules(t *testing.T) {
	module, err := os.ReadFile("../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	for _, pin := range []string{"hashicorp/packer-plugin-sdk v0.4.0", "hashicorp/hcl/v2 v2.13.0", "zclconf/go-cty v1.10.0"} {
		if !bytes.Contains(module, []byte("github.com/"+pin)) {
			t.Errorf("go.mod must keep %s", pin)
		}
	}
	if bytes.Contains(module, []byte("\nreplace")) {
		t.Error("go.mod has a replace directive")
	}
	for config, spec := range specs() {
		var wire bytes.Buffer
		var got hcldec.ObjectSpec
		if err := gob.NewEncoder(&wire).Encode(spec); err != nil {
			t.Fatalf("%v: %v", config, err)
		}
		if err := gob.NewDecoder(&wire).Decode(&got); err != nil || !hcldec.ImpliedType(got).Equals(hcldec.ImpliedType(spec)) {
			t.Errorf("%v does not reach Packer whole: %v", config, err)
		}
	}
}

// hclType is the type that a Go type must have in a template.
func hclType(t reflect.Type) cty.Type {
	switch kind := t.Kind(); {
	case kind == reflect.String || t == reflect.TypeFor[time.Duration]():
		return cty.String
	case kind == reflect.Bool:
		return cty.Bool
	case kind == reflect.Pointer:
		return hclType(t.Elem())
	case kind == reflect.Slice:
		return cty.List(hclType(t.Elem()))
	case kind == reflect.Map:
		return cty.Map(hclType(t.Elem()))
	case kind == reflect.Struct:
		attributes := map[string]cty.Type{}
		for _, field := range reflect.VisibleFields(t) {
			if !field.Anonymous {
				attributes[field.Tag.Get("mapstructure")] = hclType(field.Type)
			}
		}
		return cty.Object(attributes)
	}
	return cty.Number
}

func TestSpecsAreCurrent(t *testing.T) {
	for config, spec := range specs() {
		if got, want := hcldec.ImpliedType(spec), hclType(config); !got.Equals(want) {
			t.Errorf("run \"make generate\": the spec of %v is\n%#v\nand should be\n%#v", config, got, want)
		}
	}
}

func TestEverySettingAndVariableIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/packer.md")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("NODEBAKE_MIRROR_ONLY", "")
	names, _, _ := new(builder.Builder).Prepare(map[string]any{})
	if len(names) == 0 {
		t.Error("the builder names no variables")
	}
	var collect func(cty.Type)
	collect = func(block cty.Type) {
		if block.IsObjectType() {
			names = slices.AppendSeq(names, maps.Keys(block.AttributeTypes()))
			for _, inner := range block.AttributeTypes() {
				collect(inner)
			}
		}
	}
	for _, spec := range specs() {
		collect(hcldec.ImpliedType(spec))
	}
	for _, name := range names {
		if !strings.HasPrefix(name, "packer_") && !bytes.Contains(page, []byte("`"+name+"`")) {
			t.Errorf("docs/reference/packer.md lacks %s", name)
		}
	}
}
