// Package hclconfig decodes a component's settings, and names them in errors.
package hclconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/packer-plugin-sdk/template/config"

	"github.com/nodebake/nodebake/internal/usage"
)

// Decode fills in a component's config from what Packer sends.
func Decode(target any, raws []any) error {
	return config.Decode(target, &config.DecodeOpts{Interpolate: true}, raws...)
}

// IsUnknown reports whether a setting, or any part of one, stands for a value that
// comes later: a build variable, or a data source that "packer validate" did not evaluate.
func IsUnknown(setting any) bool {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(setting)
	return strings.Contains(text.String(), "<unknown>")
}

// Keys maps the options of nodebake's Go API to the HCL keys that set them.
type Keys map[usage.Option]string

// Annotate adds the key of the option that a library's error refers to, if there is one.
func (k Keys) Annotate(err error) error {
	option, values := usage.OptionOf(err)
	if option == usage.Update { // only the CLI updates a lock
		return fmt.Errorf("%w\nrun %q", err, strings.Join(append([]string{"nodebake lock --update"}, values...), " "))
	}
	key, ok := k[option]
	if !ok {
		return err
	}
	if _, invalid := errors.AsType[*usage.Error](err); invalid {
		return fmt.Errorf("%s: %w", key, err)
	}
	return fmt.Errorf("%w\nsee the setting %s", err, key)
}

// Errors collects the errors of a block, so that one run reports them all.
type Errors []error

// Addf adds one.
func (e *Errors) Addf(format string, args ...any) { *e = append(*e, fmt.Errorf(format, args...)) }
