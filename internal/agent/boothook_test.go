package agent

import (
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/spec/userdata"
)

// Debian 13's cloud-init cannot run that boothook.
func TestSecretsBoothookHintOmitsCloudInit(t *testing.T) {
	hint := wayOut(userdata.SecretsBoothook)
	if strings.Contains(hint, "cloud-init") || !strings.Contains(hint, "spec.template.spec.cloudInit.insecureSkipSecretsManager") {
		t.Errorf("the hint is %q", hint)
	}
}
