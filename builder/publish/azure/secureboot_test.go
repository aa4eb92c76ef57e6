//go:build linux

package azure

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func signedWorld(t *testing.T) *world {
	w := newWorld(t)
	w.certificate = imagetest.Certificate(t)
	return w
}

// trustsOnly requires that a version have the world's certificate and no other key.
func (w *world) trustsOnly(id string) {
	w.t.Helper()
	var v struct {
		Properties struct{ SecurityProfile json.RawMessage }
	}
	w.Read(id, &v)
	key := fmt.Sprintf(`{"type":"x509","value":[%q]}`, base64.StdEncoding.EncodeToString(w.certificate.Raw))
	want := fmt.Sprintf(`{"uefiSettings":{"additionalSignatures":{"db":[%s],"kek":[%[1]s],"pk":%[1]s},"signatureTemplateNames":["NoSignatureTemplate"]}}`, key)
	if got := string(v.Properties.SecurityProfile); got != want {
		w.t.Errorf("%s has the security profile %s, want %s", id, got, want)
	}
}

func (w *world) putDefinition(securityType string) {
	features := ""
	if securityType != "" {
		features = `{"name":"SecurityType","value":"` + securityType + `"}`
	}
	w.Put(galleryID, `{"location":"westeurope"}`)
	w.Put(definitionID, `{"location":"westeurope","properties":{"identifier":{"publisher":"a","offer":"b","sku":"c"},`+
		`"osType":"Linux","osState":"Generalized","hyperVGeneration":"V2","features":[`+features+`]}}`)
}

func TestSignedImage(t *testing.T) {
	image := tinyImage(t, 1)
	for staging, options := range stagings {
		t.Run(staging, func(t *testing.T) {
			w := signedWorld(t)
			o := options(w)
			first := w.publish(image, o)
			o.TargetRegions = []string{"eastus"}
			again := w.publish(image, o)
			o.Name = "copy"
			copied := w.publish(image, o)
			if first.Enrolled.Subject != "CN=imagetest" || !again.Existed || *again.Enrolled != *first.Enrolled || copied.Uploaded != 0 {
				t.Errorf("got %+v, %+v and %+v", first, again, copied)
			}
			w.only(versionID, copied.ID)
			w.holds(versionID, image)
			w.trustsOnly(versionID)
			w.trustsOnly(copied.ID)
		})
	}
}

func TestSignedFiles(t *testing.T) {
	w := newWorld(t)
	o := w.options()
	o.DryRun = true
	r := w.publish(imagetest.Signed(t, 224<<20, 1), o)
	if !strings.HasPrefix(r.Plan[len(r.Plan)-1], "enroll the certificate CN=imagetest") || w.Changes() != 0 {
		t.Errorf("got %+v after %d changes", r, w.Changes())
	}
}

func TestDefinitionsForASignedImage(t *testing.T) {
	image := tinyImage(t, 1)
	for securityType, want := range map[string]string{
		"": "its security type is not set, and only TrustedLaunchSupported", "TrustedLaunch": "its security type is trustedlaunch, and only",
		"TrustedLaunchSupported": "", "TrustedLaunchAndConfidentialVmSupported": "",
	} {
		w := signedWorld(t)
		w.putDefinition(securityType)
		if want == "" {
			w.trustsOnly(w.publish(image, w.options()).ID)
			continue
		}
		_, err := w.tryPublish(t.Context(), image, w.options())
		cloudtest.WantError(t, err, want, "choose another name")
		if w.Changes() != 0 {
			t.Errorf("%s: something was changed", want)
		}
	}
}

// An unsigned image may share a definition with signed ones.
func TestVersionWithoutTheCertificate(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	w.putDefinition("TrustedLaunchSupported")
	if r := w.publish(image, w.options()); r.Enrolled != nil {
		t.Errorf("got %+v", r)
	}
	w.only(versionID)
	if _, vm, _ := w.launch(w.plainLaunch()); vm.Properties.SecurityProfile != nil {
		t.Errorf("the machine has %+v", vm.Properties.SecurityProfile)
	}
	w.certificate = imagetest.Certificate(t)
	_, err := w.tryPublish(t.Context(), image, w.options())
	cloudtest.WantError(t, err, versionID+" holds this disk, but not its certificate")
}

func TestLaunchWithSecureBoot(t *testing.T) {
	image := tinyImage(t, 1)
	for arch, size := range map[string]armcompute.VirtualMachineSizeTypes{"amd64": "Standard_D2s_v5", "arm64": "Standard_D2ps_v6"} {
		w := signedWorld(t)
		w.arch = arch
		if arch == "arm64" {
			_, err := w.tryPublish(t.Context(), image, w.options())
			cloudtest.WantError(t, err, "must be staged in a page blob")
			w.only()
		}
		w.publish(image, w.blobOptions())
		dry := w.plainLaunch()
		dry.DryRun = true
		if m, _, _ := w.launch(dry); !slices.Contains(m.Plan, "start it with trusted launch and Secure Boot") {
			t.Errorf("the plan is %q", m.Plan)
		}
		_, vm, _ := w.launch(w.plainLaunch())
		got, _ := json.Marshal(vm.Properties.SecurityProfile)
		if string(got) != `{"securityType":"TrustedLaunch","uefiSettings":{"secureBootEnabled":true,"vTpmEnabled":true}}` || *vm.Properties.HardwareProfile.VMSize != size {
			t.Errorf("%s: got %s with %s", arch, *vm.Properties.HardwareProfile.VMSize, got)
		}
	}
}

func TestManagedImageOfAKilledRunIsRemoved(t *testing.T) {
	w, image := signedWorld(t), tinyImage(t, 1)
	w.Faults.Set(faults.Times(-1, request(http.MethodDelete, ""), faults.Reply(http.StatusForbidden, "")))
	_, err := w.tryPublish(t.Context(), image, w.options())
	cloudtest.WantError(t, err, "the managed image ", "the disk ")
	w.Faults.Set()
	w.Age(25 * time.Hour)
	w.publish(image, w.options())
	w.only(versionID)
}
