package initrd

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyInitIsActive(t *testing.T) {
	if Active() {
		t.Error("a test is mistaken for the initramfs's /init")
	}
}

func TestMountOptions(t *testing.T) {
	for _, c := range []struct {
		opts  options
		flags uintptr
		data  string
	}{
		{options{}, 0, ""},
		{options{readOnly: true, flags: "defaults"}, unix.MS_RDONLY, ""},
		{options{flags: "commit=30,noatime,,discard,lazytime"}, unix.MS_NOATIME | unix.MS_LAZYTIME, "commit=30,discard"},
	} {
		if flags, data := mountOptions(c.opts); flags != c.flags || data != c.data {
			t.Errorf("%+v gives %#x, %q; want %#x, %q", c.opts, flags, data, c.flags, c.data)
		}
	}
}
