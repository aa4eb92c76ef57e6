package main

import (
	"maps"
	"testing"

	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/zclconf/go-cty/cty"

	"github.com/nodebake/nodebake/internal/safeurl/urltest"
)

// withEach returns, for each setting that takes text, the value that Packer sends for a template that has only that setting.
func withEach(model cty.Type, text string) map[string]cty.Value {
	switch {
	case model == cty.String:
		return map[string]cty.Value{"": cty.StringVal(text)}
	case model == cty.List(cty.String):
		return map[string]cty.Value{"": cty.ListVal([]cty.Value{cty.StringVal(text)})}
	case !model.IsObjectType():
		return nil
	}
	unset := map[string]cty.Value{}
	for name, attribute := range model.AttributeTypes() {
		unset[name] = cty.NullVal(attribute)
	}
	values := map[string]cty.Value{}
	for name, attribute := range model.AttributeTypes() {
		for path, value := range withEach(attribute, text) {
			attributes := maps.Clone(unset)
			attributes[name] = value
			values["."+name+path] = cty.ObjectVal(attributes)
		}
	}
	return values
}

func TestNoErrorShowsAPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	set := components()
	var specs []hcldec.ObjectSpec
	var checks []func(cty.Value) error
	for name, b := range set.Builders {
		specs = append(specs, b.ConfigSpec())
		checks = append(checks, func(v cty.Value) error {
			_, _, err := components().Builders[name].Prepare(v)
			return err
		})
	}
	for name, p := range set.PostProcessors {
		specs = append(specs, p.ConfigSpec())
		checks = append(checks, func(v cty.Value) error { return components().PostProcessors[name].Configure(v) })
	}
	for name, p := range set.Provisioners {
		specs = append(specs, p.ConfigSpec())
		checks = append(checks, func(v cty.Value) error { return components().Provisioners[name].Prepare(v) })
	}
	cases := append(urltest.Cases("127.0.0.1:1/a.deb"), urltest.Case{Name: "braces", URL: "http://alice:{{hunter@127.0.0.1:1/"})
	for _, c := range cases {
		rejected := 0
		for i, spec := range specs {
			for setting, value := range withEach(hcldec.ImpliedType(spec), c.URL) {
				err := checks[i](value)
				if err == nil {
					continue
				}
				rejected++
				if urltest.Leaks(err.Error()) {
					t.Errorf("%s, in %s: %v", c.Name, setting, err)
				}
			}
		}
		if rejected < 50 {
			t.Errorf("%s: only %d templates were rejected", c.Name, rejected)
		}
	}
}
