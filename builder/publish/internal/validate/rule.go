package validate

import (
	"regexp"

	"github.com/nodebake/nodebake/internal/usage"
)

// Rule is the form that a cloud requires of one kind of name.
type Rule struct {
	*regexp.Regexp
	want string
}

// NewRule takes a pattern that must match the whole name, and the same rule in words.
func NewRule(pattern, want string) Rule {
	return Rule{regexp.MustCompile(`^(?:` + pattern + `)$`), want}
}

// Required checks each of values. what is the setting in words, such as "machine type".
func (r Rule) Required(option usage.Option, what string, values ...string) error {
	for _, value := range values {
		if r.MatchString(value) {
			continue
		}
		if value == "" {
			return Errorf(option, "the %s is missing: want %s", what, r.want)
		}
		return Errorf(option, "the %s %q is not valid: want %s", what, value, r.want)
	}
	return nil
}

// Optional checks a value unless it is empty.
func (r Rule) Optional(option usage.Option, what, value string) error {
	if value == "" {
		return nil
	}
	return r.Required(option, what, value)
}
