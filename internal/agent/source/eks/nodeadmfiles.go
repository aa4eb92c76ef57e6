package eks

import (
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

const (
	orDropIn  = " in a NodeConfig, which a script may write to " + dropInDir
	useConfig = "set spec.kubelet.config" + orDropIn + "; or write NAME.conf in " + kubeletDropInDir
	useFlags  = "set spec.kubelet.flags" + orDropIn
	useTOML   = "set spec.containerd.config" + orDropIn + "; or edit /etc/containerd/config.toml"
)

// nodeadmFiles are those that scripts for Amazon Linux edit, and that this node lacks or writes only after the scripts.
var nodeadmFiles = []struct {
	path, instead string
	// unread is set if nothing here writes or reads the file.
	unread bool
}{
	{"/etc/kubernetes/kubelet/config.json", useConfig, true},
	{"/etc/kubernetes/kubelet/kubelet-config.json", useConfig, true},
	{"/etc/eks/kubelet/environment", useFlags, true},
	{"/etc/eks/containerd/containerd-config.toml", useTOML, true},
	{"/etc/eks/image-credential-provider/config.json", "add the provider to the recipe; or write a whole configuration to another " +
		"path, and name it with --image-credential-provider-config in spec.kubelet.flags", true},
	{kubelet.ConfigFile, useConfig, false},
	{kubeletDropInDir + "/00-nodeadm.conf", useConfig, false},
	{nodeadmDropIn, useConfig, false},
	{"/etc/systemd/system/kubelet.service", useFlags + "; or write a drop-in in kubelet.service.d", false},
	{"/var/lib/kubelet/kubeconfig", "use " + kubelet.Kubeconfig + ", which exists once the scripts have ended", false},
	{runtimeSpecPath, "set spec.containerd.baseRuntimeSpec" + orDropIn, false},
}

var (
	// noEdit matches what may name such a file and leave its content alone: a comment, chmod or chown, an audit rule, or containerd's setting.
	noEdit = lazyregexp.New(`(?m)(^|\s)#.*|\b(chmod|chown)\s[^\n;&|]*|\s-w\s+\S+\s+-[pk]\s|\bbase_runtime_spec\s*=\s*\S+`)
	// absolutePath leaves out the end of a longer path, and includes that of a variable's default, as in ${FILE:-/a}.
	absolutePath = lazyregexp.New(`(?:^|:-|[^\w./-])(/[\w./-]+)`)
)

// checkScript refuses a script or a cloud-config that goes with a NodeConfig, if it names one of nodeadm's files.
// Its edit would be lost, and without "set -e" nothing else would tell. source says where text is from.
func checkScript(source string, text []byte) error {
	for _, match := range absolutePath.FindAllSubmatch(noEdit.ReplaceAll(text, []byte(" ")), -1) {
		for _, f := range nodeadmFiles {
			if string(match[1]) == f.path {
				return fault.New(fault.BadConfig, "%s uses %s, which a script cannot read or change on this image", source, f.path).WithHint(f.instead)
			}
		}
	}
	return nil
}

// checkUnreadFiles finds what checkScript cannot see, such as the work of a script that another has downloaded.
func (k kubeletOptions) checkUnreadFiles(h *host.Host) error {
	flags := strings.Join(k.Flags, " ")
	for _, f := range nodeadmFiles {
		if f.unread && h.Exists(f.path) && !strings.Contains(flags, f.path) {
			return fault.New(fault.BadConfig, "a script or the recipe has written %s, which nothing reads on this image", f.path).
				WithHint("remove it, and " + f.instead)
		}
	}
	return nil
}
