package platform

import (
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
)

func TestSeedMetaData(t *testing.T) {
	hostname := func(metaData string) (string, error) {
		c := &localClient{volume: map[string][]byte{"meta-data": []byte(metaData)}}
		return c.hostname(t.Context())
	}
	for text, want := range map[string]string{"": "", "\ufefflocal-hostname: 007\r\n": "007"} {
		if got, err := hostname(text); err != nil || got != want {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
	_, err := hostname("a: " + strings.Repeat("[", 70) + strings.Repeat("]", 70))
	wantError(t, err, fault.BadConfig, false)
}
