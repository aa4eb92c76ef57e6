package initrd

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestParseCommandLine(t *testing.T) {
	for line, edit := range map[string]func(*options){
		"root=PARTUUID=AB-1\n":                                          func(*options) {},
		"root=/dev/x ro  root=PARTUUID=ab-1 rw init":                    func(*options) {},
		`root=PARTUUID=ab-1 note="a ro b" -- ro init=/sh`:               func(*options) {},
		"root=PARTUUID=ab-1 rw ro":                                      func(o *options) { o.readOnly = true },
		`root=PARTUUID=ab-1 "init=/a b"`:                                func(o *options) { o.inits = []string{"/a b"} },
		"root=PARTUUID=ab-1 rootflags=a=1,b rootfstype=x":               func(o *options) { o.flags, o.fsType = "a=1,b", "x" },
		"root=PARTUUID=ab-1 rootwait=7":                                 func(o *options) { o.wait = 7 * time.Second },
		"root=PARTUUID=ab-1 nodebake.readahead=off":                     func(o *options) { o.noReadAhead = true },
		"root=PARTUUID=ab-1 nodebake.readahead=0 nodebake.readahead=on": func(*options) {},
		"root=PARTUUID=ab-1 rootwait":                                   func(o *options) { o.wait = 0 },
		"root=PARTUUID=ab-1 rootwait=soon":                              func(o *options) { o.wait = 0 },
		"root=PARTUUID=ab-1 nodebake.state=CD-2 roothash=ff" + strings.Repeat("00", 31): func(o *options) {
			o.rootHash, o.stateUUID = &[32]byte{0xff}, "cd-2"
		},
	} {
		want := options{partUUID: "ab-1", fsType: "ext4", inits: []string{"/usr/lib/systemd/systemd", "/sbin/init"}, wait: defaultWait}
		edit(&want)
		if got, err := parseCommandLine(line); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v; want %+v", line, got, err, want)
		}
	}
	// Half of a sealed image's parameters must not give a root that is not verified.
	for _, line := range []string{
		"roothash= nodebake.state=b", "roothash=ff nodebake.state=b", "nodebake.state=b", "roothash=" + strings.Repeat("00", 32),
	} {
		if _, err := parseCommandLine("root=PARTUUID=a " + line); err == nil || !strings.Contains(err.Error(), "roothash") {
			t.Errorf("%q gives the error %v", line, err)
		}
	}
	for _, line := range []string{"", "rw", "root=/dev/sda2", "root=PARTUUID=", "-- root=PARTUUID=a"} {
		if _, err := parseCommandLine(line); err == nil || !strings.Contains(err.Error(), "root=PARTUUID=ID") {
			t.Errorf("%q gives the error %v", line, err)
		}
	}
}
