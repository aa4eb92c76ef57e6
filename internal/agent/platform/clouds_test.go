package platform

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
)

const key = "ssh-ed25519 AAAA me"

type instance = fakemetadata.Instance

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(t *testing.T, url string) Options {
	return Options{MetadataURL: url, Poll: time.Millisecond, Patience: time.Minute, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

// folder has the cloud's DMI strings.
func folder(t *testing.T, cloud *fakemetadata.Cloud) *host.Host {
	h := &host.Host{Root: t.TempDir()}
	for name, value := range cloud.DMI {
		must(t, h.WriteFile("/sys/class/dmi/id/"+name, []byte(value+"\n"), 0o644))
	}
	return h
}

func open(t *testing.T, cloud *fakemetadata.Cloud) Platform {
	p, err := New(folder(t, cloud), options(t, cloud.Serve(t)))
	must(t, err)
	return p
}

func eachCloud(t *testing.T, i instance, test func(*testing.T, *fakemetadata.Cloud)) {
	for _, cloud := range []*fakemetadata.Cloud{fakemetadata.AWS(i), fakemetadata.Azure(i), fakemetadata.GCE(i)} {
		t.Run(cloud.Name, func(t *testing.T) { test(t, cloud) })
	}
}

func wantUserData(t *testing.T, p Platform, want string) {
	t.Helper()
	if got, err := p.UserData(t.Context()); err != nil || string(got.Data) != want || got.Source == "" {
		t.Errorf("got %q from %q and %v, want %q", got.Data, got.Source, err, want)
	}
}

func wantFault(t *testing.T, err error, code fault.Code, passing bool) {
	t.Helper()
	if f := fault.From(err); err == nil || f.Code != code || f.Retryable != passing || f.Hint == "" {
		t.Errorf("got %#v (%v), want code %d, passing %t and a hint", f, err, code, passing)
	}
}

func TestFacts(t *testing.T) {
	const group = "azure:///subscriptions/0a1b2c3d-0000-4000-8000-000000000000/resourceGroups/my-group/providers/Microsoft.Compute/"
	const vmID, private = "02aab8a4-74ef-476e-8182-f6d2ba4166a6", "ip-10-0-2-15.eu-west-1.compute.internal"
	for _, c := range []struct {
		cloud    *fakemetadata.Cloud
		hostname string
		want     Facts
	}{
		{fakemetadata.AWS(instance{SSHKey: key, Hostname: private + " second.example"}), private, Facts{
			"i-0123456789abcdef0", private, "10.0.2.15", "aws:///eu-west-1b/i-0123456789abcdef0",
			"eu-west-1b", "eu-west-1", "m6i.large", map[string][]string{"": {key}},
		}},
		{fakemetadata.GCE(instance{Hostname: "custom.example.com"}), "pool-1-x7k2", Facts{
			"9223372036854775809", "custom.example.com", "10.0.2.15", "gce://my-project/europe-west4-a/pool-1-x7k2",
			"europe-west4-a", "europe-west4", "n2-standard-4", nil,
		}},
		{fakemetadata.Azure(instance{SSHKey: key}), "Worker-1", Facts{
			vmID, "computer1", "10.0.2.15", group + "virtualMachines/Worker-1",
			"westeurope-2", "westeurope", "Standard_D4s_v5", map[string][]string{"azureuser": {key}},
		}},
		{fakemetadata.Azure(instance{ScaleSet: true, NoZone: true}), "Pool00000A", Facts{
			vmID, "Pool00000A", "10.0.2.15", group + "virtualMachineScaleSets/Pool/virtualMachines/10",
			"0", "westeurope", "Standard_D4s_v5", nil,
		}},
	} {
		p := open(t, c.cloud)
		facts, err := p.Facts(t.Context())
		must(t, err)
		hostname, err := p.Hostname(t.Context())
		must(t, err)
		if p.Name != c.cloud.Name || hostname != c.hostname || !reflect.DeepEqual(facts, c.want) || c.cloud.Seen().Refused > 0 {
			t.Errorf("%s names the machine %s after %+v, with\n%+v, want\n%+v", p.Name, hostname, c.cloud.Seen(), facts, c.want)
		}
	}
}

func TestAbsentValuesAreAskedForOnce(t *testing.T) {
	eachCloud(t, instance{}, func(t *testing.T, cloud *fakemetadata.Cloud) {
		p := open(t, cloud)
		wantUserData(t, p, "")
		_, err := p.Facts(t.Context())
		must(t, err)
		if got, want := cloud.Seen().Requests, map[string]int{"aws": 5, "azure": 1, "gce": 1}[cloud.Name]; got != want {
			t.Errorf("%d requests, want %d", got, want)
		}
	})
}

func TestPassingStatusesAreRetried(t *testing.T) {
	eachCloud(t, instance{UserData: "data", Failures: []int{404, 404, 429, 500, 503}}, func(t *testing.T, cloud *fakemetadata.Cloud) {
		wantUserData(t, open(t, cloud), "data")
	})
	wantUserData(t, open(t, fakemetadata.Azure(instance{UserData: "data", Failures: []int{410, 400}})), "data")
}

func TestRefusalIsFinal(t *testing.T) {
	for _, status := range []int{403, 302} {
		eachCloud(t, instance{Failures: []int{status}}, func(t *testing.T, cloud *fakemetadata.Cloud) {
			_, err := open(t, cloud).UserData(t.Context())
			wantFault(t, err, fault.Metadata, false)
		})
	}
}

func TestRequiredValueIsAwaited(t *testing.T) {
	cloud := fakemetadata.AWS(instance{Missing: "local-hostname"})
	go func() {
		for cloud.Seen().Requests < 8 && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		cloud.Update(func(i *instance) { i.Missing, i.UserData = "", "late" })
	}()
	wantUserData(t, open(t, cloud), "late")
}

func TestAWSTokenIsRenewed(t *testing.T) {
	cloud := fakemetadata.AWS(instance{UserData: "\x1f\x8b\x00"})
	p := open(t, cloud)
	wantUserData(t, p, "\x1f\x8b\x00")
	// The 404 for the new token must not pass for "no user data".
	cloud.Update(func(i *instance) { i.Token, i.Failures = "", []int{401, 404} })
	wantUserData(t, p, "\x1f\x8b\x00")
}

// silent is a server that hangs up on everyone until it is woken.
type silent struct {
	net.Listener
	awake chan struct{}
}

func (s silent) Accept() (net.Conn, error) {
	for {
		conn, err := s.Listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case <-s.awake:
			return conn, nil
		default:
			_ = conn.Close()
		}
	}
}

func serveLater(t *testing.T, cloud *fakemetadata.Cloud) (url string, wake func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s, server := silent{listener, make(chan struct{})}, &http.Server{Handler: cloud, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(s) }()
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), func() { close(s.awake) }
}

func TestUnreachableThenReachable(t *testing.T) {
	eachCloud(t, instance{UserData: "data"}, func(t *testing.T, cloud *fakemetadata.Cloud) {
		url, wake := serveLater(t, cloud)
		o := options(t, url)
		o.Patience = 10 * time.Millisecond
		impatient, err := New(folder(t, cloud), o)
		must(t, err)
		_, err = impatient.UserData(t.Context())
		wantFault(t, err, fault.Metadata, true)

		p, err := New(folder(t, cloud), options(t, url))
		must(t, err)
		time.AfterFunc(20*time.Millisecond, wake)
		wantUserData(t, p, "data")
	})
}

// That is how a machine without IPv4 comes to use the IPv6 address.
func TestSecondAddress(t *testing.T) {
	cloud := fakemetadata.AWS(instance{Failures: []int{403}})
	dead, _ := serveLater(t, cloud)
	live := cloud.Serve(t)
	c := &aws{service: newService(options(t, ""), "test", dead, live)}
	_, err := c.identity(t.Context())
	if err != nil || !reflect.DeepEqual(c.bases, []string{live}) {
		t.Errorf("got %v, and the addresses in use are %v", err, c.bases)
	}
}

// Go would skip a proxy for loopback anyway, so a request proves nothing.
func TestTransportHasNoProxy(t *testing.T) {
	if transport, ok := newService(Options{}, "test").client.Transport.(*http.Transport); !ok || transport.Proxy != nil {
		t.Error("metadata may go through a proxy")
	}
}

func TestFolderNeedsMetadataURL(t *testing.T) {
	eachCloud(t, instance{}, func(t *testing.T, cloud *fakemetadata.Cloud) {
		_, err := New(folder(t, cloud), Options{})
		wantFault(t, err, fault.Platform, false)
		_, err = New(&host.Host{Root: t.TempDir()}, Options{Name: cloud.Name})
		wantFault(t, err, fault.Platform, false)
		_, err = New(folder(t, cloud), Options{MetadataURL: "127.0.0.1"})
		wantFault(t, err, fault.Usage, false)
	})
}

func TestGCEUserData(t *testing.T) {
	type attributes = map[string]string
	found, err := open(t, fakemetadata.GCE(instance{Attributes: attributes{"kube-env": "A: b", "kubeconfig": "k", "other": "x"}})).UserData(t.Context())
	if want := (map[string][]byte{"kube-env": []byte("A: b"), "kubeconfig": []byte("k")}); err != nil || !reflect.DeepEqual(found.Attributes, want) {
		t.Errorf("got %q, %v", found.Attributes, err)
	}
	found, err = open(t, fakemetadata.GCE(instance{UserData: "ZGF0\nYQ==\n", Attributes: attributes{"kube-env": "A: b", "user-data-encoding": "base64"}})).UserData(t.Context())
	if err != nil || string(found.Data) != "data" || found.Attributes["kube-env"] == nil {
		t.Errorf("got %q, %v", found, err)
	}
	for _, encoding := range []string{"base64", "rot13"} {
		_, err = open(t, fakemetadata.GCE(instance{UserData: "a: b", Attributes: attributes{"user-data-encoding": encoding}})).UserData(t.Context())
		wantFault(t, err, fault.BadConfig, false)
	}
}

func TestGCEKeys(t *testing.T) {
	type attributes = map[string]string
	expiring := func(when string) string { return `k google-ssh {"userName":"a@b","expireOn":"` + when + `"}` }
	for _, c := range []struct {
		instance, project attributes
		want              string
	}{
		{attributes{"ssh-keys": "a:1\r\n\nb:2 x:y"}, attributes{"ssh-keys": "a:3\na:1"}, "map[a:[1 3] b:[2 x:y]]"},
		{attributes{"ssh-keys": "a:1", "block-project-ssh-keys": "TRUE"}, attributes{"ssh-keys": "a:3"}, "map[a:[1]]"},
		{attributes{"sshKeys": "a:1"}, attributes{"ssh-keys": "a:3"}, "map[a:[1]]"},
		{attributes{"ssh-keys": "a:1"}, attributes{"enable-oslogin": "true"}, "map[]"},
		{attributes{"ssh-keys": "a:1", "enable-oslogin": "FALSE"}, attributes{"enable-oslogin": "true"}, "map[a:[1]]"},
		{attributes{"ssh-keys": key + "\n:k\na:\n" + key + ":x"}, nil, "map[]"},
		{attributes{"ssh-keys": "a:" + expiring("2020-01-01T00:00:00+0000") + "\na:" + expiring("soon")}, nil, "map[]"},
		{attributes{"ssh-keys": "a:" + expiring("2999-01-01T02:00:00+02:00")}, nil, `map[a:[expiry-time="29990101000000Z" ` + expiring("2999-01-01T02:00:00+02:00") + "]]"},
	} {
		facts, err := open(t, fakemetadata.GCE(instance{Attributes: c.instance, ProjectAttributes: c.project})).Facts(t.Context())
		if got := fmt.Sprint(facts.SSHKeys); err != nil || got != c.want {
			t.Errorf("%q and %q give %s, %v; want %s", c.instance, c.project, got, err, c.want)
		}
	}
}

func TestForwardedWaitsForAChange(t *testing.T) {
	cloud := fakemetadata.GCE(instance{Forwarded: []string{"203.0.113.7", "nonsense", "0.0.0.0/0", "2001:db8::/96"}})
	p := open(t, cloud)
	if got, err := p.Forwarded(t.Context()); err != nil || fmt.Sprint(got) != "[203.0.113.7/32 2001:db8::/96]" {
		t.Errorf("got %v, %v", got, err)
	}
	time.AfterFunc(50*time.Millisecond, func() { cloud.Update(func(i *instance) { i.Forwarded = nil }) })
	if got, err := p.Forwarded(t.Context()); err != nil || len(got) > 0 {
		t.Errorf("got %v, %v", got, err)
	}
}

// drive is a machine with only an optical drive, whose disc is there after a number of looks.
type drive struct {
	host.System
	ovf   []byte
	empty int
}

func (d *drive) ReadVolume(string, ...string) (map[string][]byte, error) {
	if d.empty--; d.empty >= 0 || d.ovf == nil {
		return nil, errors.New("no medium found")
	}
	return map[string][]byte{"ovf-env.xml": d.ovf}, nil
}

func TestAzureDisc(t *testing.T) {
	cloud := fakemetadata.Azure(instance{HasCustomData: true, UserData: "second"})
	h, disc := folder(t, cloud), &drive{ovf: fakemetadata.OVF("first"), empty: 3}
	h.System = disc
	must(t, h.WriteFile("/dev/sr0", nil, 0o600))
	o := options(t, cloud.Serve(t))
	// A run with --config reports without having asked for user data.
	must(t, newAzure(h, o).ReportReady(t.Context()))
	disc.ovf = nil
	wantUserData(t, newAzure(h, o), "first")
	saved := h.Text(savedCustomData)
	if strings.Contains(saved, "password") || cloud.Seen().Ready != 1 {
		t.Errorf("after %+v the copy is %s", cloud.Seen(), saved)
	}

	// Another machine's copy is not used, and a disc that never comes is given up in the end.
	must(t, h.WriteFile(savedCustomData, []byte(strings.Replace(saved, "02aab8a4", "ffffffff", 1)), 0o600))
	o.Patience = 100 * time.Millisecond
	p := newAzure(h, o)
	_, err := p.UserData(t.Context())
	wantFault(t, err, fault.ConfigUnreadable, true)
	for range 20 {
		if _, err = p.UserData(t.Context()); err == nil || !fault.From(err).Retryable {
			break
		}
	}
	wantFault(t, err, fault.ConfigUnreadable, false)
}

func TestXMLBombsAreRefused(t *testing.T) {
	for _, bomb := range []string{
		"<Environment>" + strings.Repeat("<a>", 100_000),
		"<Environment>" + strings.Repeat(" ", 2<<20) + "</Environment>",
		`<!DOCTYPE a [<!ENTITY b "c">]><Environment>&b;</Environment>`,
	} {
		_, err := parseOVF([]byte(bomb))
		wantFault(t, err, fault.ConfigUnreadable, false)
	}
}

func TestInterruptEndsTheWait(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := open(t, fakemetadata.GCE(instance{Missing: "/"})).Facts(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func FuzzOVF(f *testing.F) {
	f.Add(fakemetadata.OVF("data"))
	f.Fuzz(func(t *testing.T, input []byte) {
		if data, err := parseOVF(input); err == nil && base64.StdEncoding.EncodedLen(len(data)) > len(input) {
			t.Errorf("%d bytes became %d", len(input), len(data))
		}
		if data, err := parseOVF(fakemetadata.OVF(string(input))); len(input) <= 64<<10 && (err != nil || !bytes.Equal(data, input)) {
			t.Errorf("%q came back as %q, %v", input, data, err)
		}
	})
}

func FuzzGCEKeys(f *testing.F) {
	f.Add("a:" + key + "\nb:k google-ssh {\"expireOn\":\"2999-01-01T00:00:00+0000\"}")
	f.Fuzz(func(t *testing.T, text string) {
		var facts Facts
		facts.addGCEKeys(text, time.Unix(0, 0))
		for user, keys := range facts.SSHKeys {
			if user == "" || strings.Contains(user+strings.Join(keys, ""), "\n") {
				t.Errorf("%q has the keys %q", user, keys)
			}
		}
	})
}
