package platform

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
)

// drive is a machine with only an optical drive, which is empty for a number of reads.
type drive struct {
	host.System
	ovf   []byte
	empty int
}

func (d *drive) ReadVolume(string, ...string) (map[string][]byte, error) {
	d.empty--
	if d.empty >= 0 || d.ovf == nil {
		return nil, errors.New("no medium found")
	}
	return map[string][]byte{"ovf-env.xml": d.ovf}, nil
}

func TestAzureDisc(t *testing.T) {
	cloud := fakemetadata.Azure(instance{HasCustomData: true, UserData: "second"})
	h, disc := newHost(t, cloud), &drive{ovf: fakemetadata.OVF("first"), empty: 3}
	h.System = disc
	must(t, h.WriteFile("/dev/sr0", nil, 0o600))
	o := options(t, cloud.Serve(t))
	// A run with --config reports without having asked for user data.
	must(t, newAzureClient(h, o).ReportReady(t.Context()))
	disc.ovf = nil
	wantUserData(t, newAzureClient(h, o), "first")
	saved := h.Text(savedCustomDataPath)
	if strings.Contains(saved, "password") || cloud.Seen().Ready != 1 {
		t.Errorf("after %+v the copy is %s", cloud.Seen(), saved)
	}

	// Another machine's copy is not used, and a disc that never comes is given up in the end.
	must(t, h.WriteFile(savedCustomDataPath, []byte(strings.Replace(saved, "02aab8a4", "ffffffff", 1)), 0o600))
	o.Timeout = 100 * time.Millisecond
	p := newAzureClient(h, o)
	_, err := p.UserData(t.Context())
	wantError(t, err, fault.ConfigUnreadable, true)
	for range 20 {
		_, err = p.UserData(t.Context())
		if err == nil || !fault.From(err).Retryable {
			break
		}
	}
	wantError(t, err, fault.ConfigUnreadable, false)
}

func TestXMLBombsAreRefused(t *testing.T) {
	for _, bomb := range []string{
		"<Environment>" + strings.Repeat("<a>", 100_000),
		"<Environment>" + strings.Repeat(" ", 2<<20) + "</Environment>",
		`<!DOCTYPE a [<!ENTITY b "c">]><Environment>&b;</Environment>`,
	} {
		_, err := parseOVF([]byte(bomb))
		wantError(t, err, fault.ConfigUnreadable, false)
	}
}

func FuzzOVF(f *testing.F) {
	f.Add(fakemetadata.OVF("data"))
	f.Fuzz(func(t *testing.T, input []byte) {
		if data, err := parseOVF(input); err == nil && base64.StdEncoding.EncodedLen(len(data)) > len(input) {
			t.Errorf("%d bytes became %d", len(input), len(data))
		}
		data, err := parseOVF(fakemetadata.OVF(string(input)))
		if len(input) <= 64<<10 && (err != nil || !bytes.Equal(data, input)) {
			t.Errorf("%q came back as %q, %v", input, data, err)
		}
	})
}
