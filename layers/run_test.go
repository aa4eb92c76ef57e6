package layers

import (
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/manifests"
)

func TestScriptRunsAgainForAnotherKernelOfTheSameBase(t *testing.T) {
	key := func(kernel string) string {
		b := &baker{recipe: &manifests.Recipe{}}
		b.recipe.Base.Kernel = kernel
		return b.runKey(manifests.Script{Script: "depmod $KERNEL_VERSION"}, stack{{digest: "both kernels"}})
	}
	if key("linux-image-amd64") == key("linux-image-cloud-amd64") {
		t.Error("the two share a cached result")
	}
}

func TestScriptFindsTheHostsPasswordsThroughALink(t *testing.T) {
	b := testBaker(t, "", map[string]string{"passwords": "machine apt.test login me password hunter2"})
	t.Setenv("NODEBAKE_APT_AUTH_FILE", b.recipe.Dir+"/passwords")
	below := stackOf(t, "base", text("/etc/apt/auth.conf", "the image's"))
	view, err := below.view()
	must(t, err)
	options := sandbox.Options{Input: t.TempDir()}
	props, err := b.lendNetwork(t.Context(), view, &options, &sandbox.Command{})
	must(t, err)
	view, err = viewWithProps(below, props)
	must(t, err)
	if link := view.Lstat(apt.PasswordsLink); link == nil || !strings.Contains(string(options.Files[link.Target]), "hunter2") {
		t.Errorf("%s is %+v", apt.PasswordsLink, link)
	}
}
