package validate

import (
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/internal/usage"
)

func TestVersions(t *testing.T) {
	for version, want := range map[string]usage.Option{
		"": "", "1.34.3": "", "0.0.2147483647": "",
		"1.2": "Version", "v1.2.3": "Version", "1.02.3": "Version", "1.2.3-rc1": "Version", "0.0.2147483648": "Version",
	} {
		err := Publish(publish.Options{Version: version}, 1)
		if got, _ := usage.OptionOf(err); got != want {
			t.Errorf("%q: got %v", version, err)
		}
	}
}

func TestEndpoint(t *testing.T) {
	for endpoint, valid := range map[string]bool{
		"": true, "https://example.com:8443/path": true,
		"http://example.com": false, "example.com": false, "https://a:b@example.com": false, "https://example.com?sig=1": false,
	} {
		if err := Endpoint("Endpoint", "test", endpoint, "https"); (err == nil) != valid {
			t.Errorf("%q: got %v", endpoint, err)
		}
	}
}
