package platform

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
)

// server is a machine with volumes. Their links appear only once udev has settled.
type server struct {
	host.System
	t      *testing.T
	host   *host.Host
	labels []string
	lsblk  string
	// volumes has the files in openstack/latest by device.
	volumes map[string]map[string]string
	settled bool
}

const oneDisc = `{"blockdevices": [{"path": "/dev/sr0", "label": "config-2", "mountpoints": [null]}]}`

func newServer(t *testing.T, product string, files map[string]string, labels ...string) *server {
	s := &server{t: t, host: &host.Host{Root: t.TempDir()}, labels: labels, lsblk: oneDisc, volumes: map[string]map[string]string{"/dev/sr0": files}}
	s.host.System = s
	must(t, s.host.WriteFile("/sys/class/dmi/id/product_name", []byte(product+"\n"), 0o644))
	return s
}

func (s *server) Run(_ context.Context, argv ...string) (string, error) {
	switch argv[0] {
	case "lsblk":
		return s.lsblk, nil
	case "udevadm":
		s.settled = true
		for _, label := range s.labels {
			must(s.t, s.host.WriteFile("/dev/disk/by-label/"+label, nil, 0o600))
		}
		return "", nil
	}
	return "", errors.New("no such device")
}

func (s *server) ReadVolume(device string, _ ...string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for name, text := range s.volumes[device] {
		files["openstack/latest/"+name] = []byte(text)
	}
	return files, nil
}

// client has no URL for the metadata service, so only a test with a drive may use it.
func (s *server) client() Client { return newOpenStackClient(s.host, options(s.t, "")) }

func TestOpenStackDetection(t *testing.T) {
	for _, c := range []struct {
		name, product string
		labels        []string
		options       Options
		want, waits   bool
	}{
		{"Nova", "OpenStack Nova", nil, Options{}, true, true},
		{"a drive on any machine", "PowerEdge", []string{"CONFIG-2"}, Options{}, true, true},
		{"neither", "PowerEdge", nil, Options{}, false, true},
		{"a cidata volume comes first", "OpenStack Nova", []string{"config-2", "cidata"}, Options{}, false, true},
		{"and so does a seed's URL", "OpenStack Nova", []string{"config-2"}, Options{MetadataURL: "http://127.0.0.1:1"}, false, false},
		{"a later boot", "PowerEdge", nil, Options{Previous: "openstack"}, true, false},
		{"a later boot of another platform", "OpenStack Nova", []string{"config-2"}, Options{Previous: Local}, false, false},
	} {
		s := newServer(t, c.product, nil, c.labels...)
		if got := openStack.matches(t.Context(), s.host, c.options); got != c.want || s.settled != c.waits {
			t.Errorf("%s: detected %t, and waited for udev %t", c.name, got, s.settled)
		}
	}
	s := newServer(t, "OpenStack Nova", nil, "config-2")
	must(t, s.host.WriteFile(fwCfgPath, []byte("kind: Node"), 0o400))
	if openStack.matches(t.Context(), s.host, Options{}) || s.settled {
		t.Error("a config in fw_cfg does not end the search")
	}
}

func TestOpenStackInstances(t *testing.T) {
	const userData = "#cloud-config\n"
	nova := fakemetadata.NovaFiles(instance{SSHKey: key, Attributes: map[string]string{"role": "worker"}})["meta_data.json"]
	novaMetadata := InstanceMetadata{
		InstanceID: fakemetadata.NovaUUID, Hostname: "worker-1.novalocal", ProviderID: "openstack:///" + fakemetadata.NovaUUID,
		Zone: "az-1", SSHKeys: map[string][]string{"": {key}},
	}
	for _, c := range []struct {
		name, product, meta, hostname string
		want                          InstanceMetadata
		exposed                       bool
	}{
		{"Nova", "OpenStack Compute", nova, "worker-1", novaMetadata, true},
		{"Nova on Ironic", "PowerEdge", nova, "worker-1", novaMetadata, true},
		{
			"Metal3", "PowerEdge", `{"uuid": "u", "local-hostname": "n1.dc.example", "public_keys": ["` + key + `"], "note": "\ud83d\ude00"}`, "n1.dc.example",
			InstanceMetadata{InstanceID: "u", Hostname: "n1.dc.example", SSHKeys: map[string][]string{"": {key}}}, false,
		},
		{
			"KubeVirt, saved on Windows", "None", "\ufeff{\"uuid\": \"u\",\r\n\"instance_id\": \"vm.ns\", \"hostname\": \"vm\", \"instance_type\": \"u1.large\"}", "vm",
			InstanceMetadata{InstanceID: "u", Hostname: "vm", InstanceType: "u1.large"}, false,
		},
	} {
		p := newServer(t, c.product, map[string]string{"meta_data.json": c.meta, "user_data": userData}, "config-2").client()
		if !p.Offline(t.Context()) {
			t.Fatalf("%s would ask the metadata service", c.name)
		}
		wantUserData(t, p, userData)
		got, err := p.InstanceMetadata(t.Context())
		must(t, err)
		hostname, err := p.Hostname(t.Context())
		must(t, err)
		if hostname != c.hostname || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s is named %s, with %+v", c.name, hostname, got)
		}
		exposed, err := p.ExposedData(t.Context())
		must(t, err)
		if (len(exposed.Data) > 0) != c.exposed || (string(exposed.Attributes["role"]) == "worker") != c.exposed {
			t.Errorf("%s exposes %+v", c.name, exposed)
		}
	}
}

func TestOpenStackChoosesAmongDrives(t *testing.T) {
	const (
		stale  = `{"path": "/dev/sda", "children": [{"path": "/dev/sda4", "label": "config-2"}]}`
		sealed = `{"path": "/dev/sdb", "children": [{"path": "/dev/sdb2"}, {"path": "/dev/sdb4", "mountpoints": ["/home", "/var"]},
			{"path": "/dev/sdb5", "label": "config-2"}]}`
		raid = `{"path": "/dev/sdc", "children": [{"path": "/dev/md0", "children": [{"path": "/dev/md0p2", "mountpoints": ["/"]},
			{"path": "/dev/md0p3", "label": "config-2"}]}]}`
		disc   = `{"path": "/dev/sr0", "label": "CONFIG-2"}`
		hybrid = `{"path": "/dev/vdb", "label": "config-2", "children": [{"path": "/dev/vdb1", "label": "config-2"}]}`
	)
	for disks, want := range map[string]string{
		stale + "," + hybrid + "," + sealed: "/dev/sdb5", stale + "," + hybrid: "/dev/vdb", stale: "",
		stale + "," + raid: "/dev/md0p3", hybrid + "," + disc: "several",
	} {
		s := newServer(t, "PowerEdge", nil, "config-2")
		s.lsblk = `{"blockdevices": [` + disks + `]}`
		if openStack.matches(t.Context(), s.host, Options{}) != (want != "") {
			t.Errorf("detection is wrong for %s", disks)
		}
		got, err := findConfigDrive(t.Context(), s.host)
		if want == "several" {
			wantError(t, err, fault.ConfigUnreadable, false)
		} else if got != want || err != nil {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}

func TestOpenStackFindsALateDrive(t *testing.T) {
	s := newServer(t, "OpenStack Nova", nil)
	p := s.client()
	before := p.Offline(t.Context())
	must(t, s.host.WriteFile("/dev/disk/by-label/config-2", nil, 0o600))
	if after := p.Offline(t.Context()); before || !after {
		t.Errorf("the service is done without: %t before the drive, %t after", before, after)
	}
}

func TestOpenStackBadDrives(t *testing.T) {
	for _, files := range []map[string]string{{"user_data": "x"}, {"meta_data.json": `{"admin_pass": hunter2}`}, {"meta_data.json": "null"}} {
		_, err := newServer(t, "", files, "config-2").client().UserData(t.Context())
		wantError(t, err, fault.BadConfig, false)
		if !strings.Contains(err.Error(), "meta_data.json") || !strings.Contains(err.Error(), "/dev/sr0") {
			t.Errorf("%v does not say where", err)
		}
	}
}

func TestOpenStackService(t *testing.T) {
	// A 404 for the user data would count as none, were it asked for before Neutron knows the port.
	cloud := fakemetadata.OpenStack(instance{UserData: "#cloud-config\n", Failures: []int{404, 404, 500}})
	p := newOpenStackClient(newHost(t, cloud), options(t, cloud.Serve(t)))
	if p.Offline(t.Context()) {
		t.Error("a machine without a drive does not wait for the service")
	}
	wantUserData(t, p, "#cloud-config\n")
	network, err := p.NetworkConfig(t.Context())
	if seen := cloud.Seen(); err != nil || !strings.Contains(string(network.Data), "ipv4_dhcp") || seen.Requests != 6 || seen.Refused > 0 {
		t.Errorf("got %s and %v after %+v", network.Data, err, seen)
	}

	cloud = fakemetadata.OpenStack(instance{Missing: "network_data.json"})
	p = newOpenStackClient(newHost(t, cloud), options(t, cloud.Serve(t)))
	wantUserData(t, p, "")
	if network, err := p.NetworkConfig(t.Context()); network.Data != nil || err != nil {
		t.Errorf("got %s and %v", network.Data, err)
	}
}

func TestLinkLocalURLNamesItsInterface(t *testing.T) {
	if got := newService(Options{}, "", neutronAddress6.WithZone("eth0")).baseURLs[0]; got != "http://[fe80::a9fe:a9fe%25eth0]" {
		t.Errorf("got %s", got)
	}
}

func TestOpenStackWaitsForUdevOnce(t *testing.T) {
	s := newServer(t, "OpenStack Nova", map[string]string{"meta_data.json": `{"uuid": "1"}`}, "config-2")
	detected, p := openStack.matches(t.Context(), s.host, Options{}), s.client()
	s.settled = false
	if !detected || !p.Offline(t.Context()) {
		t.Fatal("it has not found the drive")
	}
	s.lsblk = "not asked again"
	if _, err := p.UserData(t.Context()); err != nil || s.settled {
		t.Errorf("reading the drive gave %v, and waited again: %v", err, s.settled)
	}
}
