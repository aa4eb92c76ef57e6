package debian

import (
	"testing"

	"github.com/nodebake/nodebake/layers/internal/layertest"
)

func TestKernelVersionAmongSeveral(t *testing.T) {
	const status = "Package: linux-image-cloud-amd64\nDepends: other, linux-image-6.2-cloud-unsigned (= 6.2)\n\nPackage: linux-image-6.1\n"
	view := layertest.View(t, layertest.Stack(t, "base", layertest.Text("/boot/vmlinuz-6.1", ""), layertest.Text("/boot/vmlinuz-6.2-cloud", ""), layertest.Text(statusPath, status)))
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
