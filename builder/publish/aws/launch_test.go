//go:build linux

package aws

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
	"github.com/nodebake/nodebake/internal/spec/userdata"
)

const publicIP = "203.0.113.7"

// launch is a world with an AMI and an Elastic IP, and settings that use every feature.
type launch struct {
	*world
	ami *fakeaws.Image
	o   LaunchOptions
}

func newLaunch(w *world) *launch {
	w.AddAddress(home, "api", publicIP)
	l := &launch{world: w, ami: w.AddImage(home, "worker")}
	l.o = LaunchOptions{Account: w.o.Account, Subnet: fakeaws.SubnetB, SecurityGroups: []string{fakeaws.SecurityGroup}, InstanceProfile: fakeaws.Profile,
		IPForwarding: true}
	l.o.LaunchOptions = publish.LaunchOptions{Common: w.o.Common, Name: "cp1", UserData: []byte("etcdDisk: " + dataPlaceholder),
		InternalAddress: "10.0.0.10", ReservedAddress: "api", Spot: true, DataDisk: "cp1", DataDiskGiB: 20}
	l.o.Tags = map[string]string{"team": "k8s"}
	return l
}

func (l *launch) run() *publish.Machine {
	l.t.Helper()
	cloud := New(Options{}, l.o)
	m, err := cloud.Launch(l.t.Context(), l.ami.ID, l.o.LaunchOptions)
	cloudtest.Must(l.t, err)
	return m
}

func (l *launch) fails(want ...string) {
	l.t.Helper()
	_, err := Launch(l.t.Context(), l.ami.ID, l.o)
	cloudtest.WantError(l.t, err, want...)
}

// complete requires that there be one machine, with its disk and its address.
func (l *launch) complete(m *publish.Machine) {
	l.t.Helper()
	l.holds(l.ami.ID, l.ami.Snapshot.ID, m.ID, m.DataDisk)
	i := l.Volumes[0].Instance
	equal(l.t, "machine", fmt.Sprint(i.ID, i.State, l.Volumes[0].State, l.Addresses[0].Instance == i), fmt.Sprint(m.ID, "running", "attached", true))
	equal(l.t, "forwarding", i.Forwards, l.o.IPForwarding)
}

func launching(w *world) func(context.Context) error {
	l := newLaunch(w)
	return func(ctx context.Context) error {
		m, err := Launch(ctx, l.ami.ID, l.o)
		if err == nil {
			l.complete(m)
			equal(w.t, "machines ever started", len(w.Instances), 1)
		}
		return err
	}
}

func TestLaunch(t *testing.T) {
	l := newLaunch(newWorld(t))
	m := l.run()
	l.complete(m)
	i, v := l.Instances[0], l.Volumes[0]
	device := "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol" + v.ID[4:]
	want := publish.Machine{Cloud: "aws", ID: i.ID, Name: "cp1", Zone: home + "b", InternalAddress: "10.0.0.10", PublicAddress: publicIP, DataDisk: v.ID, DataDevice: device}
	equal(t, "result", *m, want)
	equal(t, "user data", string(i.UserData), "etcdDisk: "+device)
	equal(t, "volume", fmt.Sprint(v.GiB, v.Encrypted, v.Tags["team"], i.Tags["team"]), fmt.Sprint(20, true, "k8s", "k8s"))
	equal(t, "security groups", i.SecurityGroups, l.o.SecurityGroups)
	for name, want := range map[string]string{
		"InstanceType": "m6i.large", "IamInstanceProfile.Name": fakeaws.Profile,
		"BlockDeviceMapping.1.Ebs.VolumeSize": "30", "BlockDeviceMapping.2.DeviceName": "", "InstanceMarketOptions.MarketType": "spot",
		"MetadataOptions.HttpTokens": "required", "MetadataOptions.HttpPutResponseHopLimit": "1",
	} {
		equal(t, name, i.Settings.Get(name), want)
	}

	want.Existed = true
	for _, l.o.ReservedAddress = range []string{publicIP, l.Addresses[0].ID} {
		equal(t, "again", *l.run(), want)
	}
	l.complete(m)
}

func TestLaunchIsPrivateAndEncrypted(t *testing.T) {
	for _, subnet := range []string{"", fakeaws.SubnetA} {
		l := newLaunch(newWorld(t))
		l.o = LaunchOptions{Account: l.o.Account, Subnet: subnet}
		l.o.Common, l.o.Name, l.o.UserData = l.world.o.Common, "n1", []byte("x")
		equal(t, "public address", l.run().PublicAddress, "")
		equal(t, "forwarding", l.Instances[0].Forwards, false)
		equal(t, "the root is encrypted", l.Instances[0].RootEncrypted, true)
	}
}

func TestVolumeInitializationRate(t *testing.T) {
	for rate, want := range map[int]string{0: "", 100: "100", 300: "300"} {
		l := newLaunch(newWorld(t))
		l.o.VolumeInitializationRate = rate
		l.run()
		equal(t, "the root's rate", l.Instances[0].Settings.Get("BlockDeviceMapping.1.Ebs.VolumeInitializationRate"), want)
	}
}

func TestSecondLaunchTurnsForwardingOn(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.o.IPForwarding = false
	l.run()
	l.o.IPForwarding = true
	l.complete(l.run())
	l.Calls()
	l.run()
	l.onlyRead()
}

func TestPublicAddressOnRequest(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.o.PublicAddress, l.o.ReservedAddress = true, ""
	if got := l.run().PublicAddress; got == "" || got != l.Instances[0].PublicAddress {
		t.Errorf("got the address %q", got)
	}
}

func TestReplacementGetsTheDataDisk(t *testing.T) {
	l := newLaunch(newWorld(t))
	old := l.run()
	l.Instances[0].State = "terminated"
	l.o.Subnet, l.o.InternalAddress, l.o.DataDisk, l.o.DataDiskGiB = "", "", old.DataDisk, 0
	l.ami.Settings.Set("Architecture", "arm64")
	l.ami.Snapshot.GiB = 40

	l.Deny("ec2:AttachVolume")
	l.fails("ec2:AttachVolume")
	l.holds(l.ami.ID, l.ami.Snapshot.ID, old.DataDisk)

	l.Deny()
	m := l.run()
	l.complete(m)
	settings := l.Volumes[0].Instance.Settings
	equal(t, "replacement", []string{m.DataDisk, m.Zone, settings.Get("InstanceType"), settings.Get("BlockDeviceMapping.1.Ebs.VolumeSize")},
		[]string{old.DataDisk, old.Zone, "m6g.large", "40"})
}

func TestLaunchDryRun(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.o.DryRun = true
	equal(t, "plan", l.run().Plan, []string{"create the volume cp1 of 20 GiB in eu-west-1b", "start the m6i.large instance cp1 in eu-west-1b",
		"turn its source/destination check off", "give it the Elastic IP " + publicIP, "attach the volume cp1"})
	l.onlyRead()
}

func TestLargeUserDataIsCompressed(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.o.UserData = []byte(strings.Repeat("files: []\n", 5000))
	l.run()
	parts, err := userdata.Unpack(l.Instances[0].UserData)
	cloudtest.Must(t, err)
	equal(t, "the agent reads the same", string(parts[0].Data) == string(l.o.UserData), true)
}

func TestBadLaunchSettingsMakeNoRequest(t *testing.T) {
	l := newLaunch(newWorld(t))
	noise := make([]byte, 17000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for want, change := range map[string]func(*LaunchOptions){
		"Name: needs a name":               func(o *LaunchOptions) { o.Name = "" },
		"DataDisk: one of * ?":             func(o *LaunchOptions) { o.DataDisk = "etcd-*" },
		"UserData: even with gzip":         func(o *LaunchOptions) { o.UserData = noise },
		"Subnet: ID of a subnet":           func(o *LaunchOptions) { o.Subnet = "private" },
		"SecurityGroups: a security group": func(o *LaunchOptions) { o.SecurityGroups = []string{"default"} },
		"Subnet: needs a subnet":           func(o *LaunchOptions) { o.Subnet = "" },
		"InternalAddress: IPv4":            func(o *LaunchOptions) { o.InternalAddress = "fd00::1" },
		"MetadataHops: hop limit":          func(o *LaunchOptions) { o.MetadataHops = 65 },
		"VolumeInitializationRate: not 99": func(o *LaunchOptions) { o.VolumeInitializationRate = 99 },
		"VolumeInitializationRate: to 300": func(o *LaunchOptions) { o.VolumeInitializationRate = 301 },
		"BootDiskGiB: at most 65536":       func(o *LaunchOptions) { o.BootDiskGiB = 1<<32 + 30 },
		"Name: the tag Name":               func(o *LaunchOptions) { o.Tags = map[string]string{"Name": "x"} },
		"UserData: as plain text":          func(o *LaunchOptions) { o.UserData = base64.StdEncoding.AppendEncode(nil, o.UserData) },
		"DataDisk: gets no data disk":      func(o *LaunchOptions) { o.DataDisk, o.DataDiskGiB = "", 0 },
	} {
		o := l.o
		change(&o)
		_, err := Launch(t.Context(), l.ami.ID, o)
		cloudtest.WantUsageError(t, err, want)
	}
	equal(t, "calls", l.Calls(), nil)
}

func TestConflictsChangeNothing(t *testing.T) {
	l := newLaunch(newWorld(t))
	m := l.run()
	l.Calls()
	for want, change := range map[string]func(*LaunchOptions){
		"name cp1 is taken":     func(o *LaunchOptions) { o.Name, o.UserData = "cp1", []byte("other") },
		"in use by " + m.ID:     func(o *LaunchOptions) { o.ReservedAddress = "api" },
		"0 Elastic IPs":         func(o *LaunchOptions) { o.ReservedAddress = "absent" },
		"attached to " + m.ID:   func(*LaunchOptions) {},
		"in the volume's zone":  func(o *LaunchOptions) { o.Subnet = fakeaws.SubnetA },
		"the old one's device":  func(o *LaunchOptions) { o.Name, o.DataDisk = "cp1", "new" },
		"give a size":           func(o *LaunchOptions) { o.DataDisk, o.DataDiskGiB = "new", 0 },
		"determines its zone":   func(o *LaunchOptions) { o.DataDisk, o.Subnet, o.InternalAddress = "new", "", "" },
		"cannot hold the image": func(o *LaunchOptions) { o.BootDiskGiB = 4 },
		"is not in " + abroad:   func(o *LaunchOptions) { o.Region = abroad },
	} {
		o := l.o
		o.Name, o.ReservedAddress = "cp2", ""
		change(&o)
		_, err := Launch(t.Context(), l.ami.ID, o)
		cloudtest.WantError(t, err, want)
	}
	l.onlyRead()
}

func TestOnlyCapacityErrorsAreRetried(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.inject(-1, "RunInstances", fakeaws.Refuse(400, "VcpuLimitExceeded", "You have requested more vCPU capacity than your limit."))
	l.fails("VcpuLimitExceeded", "than your limit")
	equal(t, "attempts", l.faults.Injected(), 1)

	l.faults.Set()
	l.Deny("iam:PassRole")
	l.fails("needs the permission iam:PassRole")

	l.Deny()
	l.inject(12, "RunInstances", fakeaws.Refuse(500, "InsufficientInstanceCapacity", "Insufficient capacity."))
	l.complete(l.run())
}

func TestInstanceThatDiesAtOnce(t *testing.T) {
	l := newLaunch(newWorld(t))
	l.faults.Set(faults.Times(1, func(r *http.Request) bool { return fakeaws.Form(r).Has("InstanceId.1") }, faults.Reply(200,
		`<DescribeInstancesResponse><reservationSet><item><instancesSet><item><instanceState><name>terminated</name></instanceState><stateReason>
		<code>Client.InvalidKMSKey.InvalidState</code><message>The key is off</message></stateReason></item></instancesSet></item></reservationSet></DescribeInstancesResponse>`)))
	l.fails("Client.InvalidKMSKey.InvalidState: The key is off")
	l.holds(l.ami.ID, l.ami.Snapshot.ID)
}

func TestParallelLaunchesLeaveOneMachine(t *testing.T) {
	for _, action := range []string{"CreateVolume", "RunInstances", "AttachVolume"} {
		t.Run(action, func(t *testing.T) {
			l := newLaunch(newWorld(t))
			l.o.InternalAddress = ""
			var second *publish.Machine
			var failure error
			var fault faults.Fault
			want := "another run has just started"
			if action == "AttachVolume" {
				fault, want = fakeaws.Refuse(400, "Blocked", "No."), "Blocked"
			}
			l.beforeFirst(action, func() { second, failure = Launch(t.Context(), l.ami.ID, l.o) }, fault)
			l.fails(want)
			cloudtest.Must(t, failure)
			l.complete(second)
		})
	}
}
