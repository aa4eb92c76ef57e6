//go:build linux && slow

package aws

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/testenv"
)

// virtFirmware returns the variables that virt-fw-vars, which has AWS's dictionary, ends up with.
func virtFirmware(t *testing.T, args ...string) (variables []string) {
	t.Helper()
	usr, out := testenv.Path(t, ".tools/virt-firmware-*/usr"), filepath.Join(t.TempDir(), "variables.json")
	cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", append([]string{"-B", usr + "/bin/virt-fw-vars", "--output-json", out}, args...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+usr+"/lib/python3/dist-packages")
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("virt-fw-vars: %v\n%s", err, text)
	}
	text, err := os.ReadFile(out)
	cloudtest.Must(t, err)
	var store struct {
		Variables []struct {
			Name, GUID, Data string
			Attr             int
		}
	}
	cloudtest.Must(t, json.Unmarshal(text, &store))
	for _, v := range store.Variables {
		variables = append(variables, fmt.Sprint(v))
	}
	slices.Sort(variables)
	return variables
}

// What EC2 gets must read as the variables that virt-fw-vars itself makes of the certificate.
func TestStoreIsReadByVirtFirmware(t *testing.T) {
	w, der := newWorld(t), imagetest.Certificate(t).Raw
	store, certificate := filepath.Join(t.TempDir(), "store.aws"), filepath.Join(t.TempDir(), "certificate.pem")
	cloudtest.Must(t, os.WriteFile(store, []byte(w.image(w.publish("a", signed(t)).ID).Settings.Get("UefiData")), 0o600))
	cloudtest.Must(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))

	owner := uuid.NewSHA1(uuid.Nil, der).String()
	got := virtFirmware(t, "--input", store)
	equal(t, "number of variables", len(got), 3)
	equal(t, "variables", got, virtFirmware(t, "--set-pk", owner, certificate, "--add-kek", owner, certificate, "--add-db", owner, certificate))
}
