package hclconfig

import (
	"errors"
	"testing"

	"github.com/nodebake/nodebake/internal/usage"
)

func TestAnnotate(t *testing.T) {
	keys, failure := Keys{usage.Mirror: "mirror"}, errors.New("failed")
	for want, err := range map[string]error{
		"mirror: invalid":                             usage.Errorf(usage.Mirror, "invalid"),
		"failed\nsee the setting mirror":              usage.WithHint(failure, usage.Mirror),
		"failed\nrun \"nodebake lock --update curl\"": usage.WithHint(failure, usage.Update, "curl"),
		"failed": usage.WithHint(failure, usage.Cache),
	} {
		if got := keys.Annotate(err); got.Error() != want || !errors.Is(got, err) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
