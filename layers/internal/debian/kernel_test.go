package debian

import (
	"testing"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/manifests"
)

func TestKernelVersionAmongSeveral(t *testing.T) {
	const status = "Package: linux-image-cloud-amd64\nDepends: other, linux-image-6.2-cloud-unsigned (= 6.2)\n\n" +
		"Package: linux-image-6.2-cloud-unsigned\n\nPackage: linux-image-6.1\n"
	view := layertest.View(t, layertest.Stack(t, "base", layertest.Text("/boot/vmlinuz-6.1", ""), layertest.Text("/boot/vmlinuz-6.2-cloud", ""), layertest.Text(StatusPath, status)))
	for kernel, want := range map[string]string{"linux-image-cloud-amd64=6.2": "6.2-cloud", "linux-image-6.1": "6.1", "linux-image-amd64": ""} {
		p := layertest.Plan(t, "", nil)
		p.Recipe.Base.Kernel = kernel
		got, err := KernelVersion(p, view)
		if got != want {
			t.Errorf("%s: got %q, %v, want %q", kernel, got, err, want)
		}
		if want == "" {
			layertest.WantError(t, err, "base.kernel: ")
		}
	}
}

func TestKernelVersionOfSplitKernels(t *testing.T) {
	const status = `Package: linux-image-cloud-amd64
Depends: linux-base-cloud-amd64 (= 7.2-1), linux-image-7.2+deb14-cloud-amd64 (= 7.2-1)

Package: linux-image-7.2+deb14-cloud-amd64
Depends: dracut | linux-initramfs-tool, linux-binary-7.2+deb14-cloud-amd64 (= 7.2-1)

Package: linux-aws
Depends: linux-image-aws (= 6.8.0-1008.8), linux-headers-aws (= 6.8.0-1008.8)

Package: linux-image-aws
Depends: linux-image-6.8.0-1008-aws, linux-aws

Package: linux-image-6.8.0-1008-aws

Package: linux-image-unsigned-6.8.0-31-generic
`
	view := layertest.View(t, layertest.Stack(t, "base", layertest.Text(StatusPath, status), layertest.Text("/boot/vmlinuz-7.2+deb14-cloud-amd64", ""),
		layertest.Text("/boot/vmlinuz-6.8.0-1008-aws", ""), layertest.Text("/boot/vmlinuz-6.8.0-31-generic", "")))
	for kernel, want := range map[string]string{
		"linux-image-cloud-amd64": "7.2+deb14-cloud-amd64", "linux-aws": "6.8.0-1008-aws", "linux-image-unsigned-6.8.0-31-generic": "6.8.0-31-generic",
	} {
		p := layertest.Plan(t, "", nil)
		p.Recipe.Base.Kernel = kernel
		if got, err := KernelVersion(p, view); got != want {
			t.Errorf("%s: got %q, %v, want %q", kernel, got, err, want)
		}
	}
}

func TestHeadersFollowAnOwnBasesKernel(t *testing.T) {
	const image, headers = "linux-image-amd64", "linux-headers-amd64"
	for _, test := range []struct {
		own  []string
		pins map[string]string
		want bool
	}{
		{[]string{image}, map[string]string{headers: "2"}, true},
		{[]string{image}, map[string]string{headers: "1"}, false},
		{[]string{image, headers}, map[string]string{image: "2"}, true},
		{[]string{image, headers}, map[string]string{image: "2", headers: "2"}, false},
	} {
		s := Set{kernel: []string{image, headers}}
		for _, name := range test.own {
			s.staying = append(s.staying, apt.Control{Package: name, Version: "1"})
		}
		var pins []manifests.LockedPackage
		for name, version := range test.pins {
			pins = append(pins, manifests.LockedPackage{Name: name, Version: version})
		}
		if got := s.SplitsKernel(nil, pins); got != test.want {
			t.Errorf("%v at 1 with the pins %v: got %t", test.own, test.pins, got)
		}
	}
}
