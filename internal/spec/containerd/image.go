package containerd

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/nodebake/nodebake/internal/spec/paths"
)

// Image is the rest of an image or bundle, with which the configuration must agree.
type Image struct {
	// CheckSandboxImage fails if ref is not baked in a way that serves every pod.
	// With needLayers, containerd will have to unpack it again.
	CheckSandboxImage func(ref string, needLayers bool) error
	// Exists reports whether the node will have a binary.
	Exists func(path string) bool
}

// SandboxImage returns the pause image, as the settings spell it.
func (c *Config) SandboxImage() string { return get[string](c.settings, sandboxImageKey) }

// CheckImage fails on settings that containerd accepts, and with which this image cannot start a pod.
func (c *Config) CheckImage(image Image) error {
	if err := c.check(); err != nil {
		return err
	}
	if err := image.CheckSandboxImage(c.SandboxImage(), false); err != nil {
		return c.errorf(sandboxImageKey, "%w", err)
	}
	if name := get[string](c.settings, snapshotterKey); name != "" && name != "overlayfs" {
		if err := image.CheckSandboxImage(c.SandboxImage(), true); err != nil {
			return c.errorf(snapshotterKey, "the snapshotter is %s, and images are baked for overlayfs: %w", name, err)
		}
	}
	socket := key{"grpc", "address"}
	if address := get[string](c.settings, socket); address != "" && strings.TrimPrefix(address, "/var") != paths.ContainerdSocket {
		return c.errorf(socket, "%s is %s, and kubelet connects to %s", socket, address, paths.ContainerdSocket)
	}
	for _, name := range []string{"runc", c.defaultRuntime()} {
		if uses, known := c.systemdCgroup(name); known && !uses {
			return c.errorf(runtimesKey.child(name, "options", "SystemdCgroup"),
				"the runtime %s needs SystemdCgroup = true, since kubelet uses systemd's cgroups", name)
		}
	}
	return c.checkDefaultRuntime(image.Exists)
}

func (c *Config) checkDefaultRuntime(exists func(string) bool) error {
	name := c.defaultRuntime()
	at := runtimesKey.child(name)
	shim := at.child("runtime_path")
	if get[string](c.settings, shim) == "" {
		shim = at.child("runtime_type")
	}
	for _, k := range []key{shim, at.child("options", "BinaryName")} {
		binary := get[string](c.settings, k)
		// io.containerd.runc.v2 is served by containerd-shim-runc-v2.
		if k[len(k)-1] == "runtime_type" && !strings.HasPrefix(binary, "/") {
			parts := strings.Split(binary, ".")
			binary = "containerd-shim-" + strings.Join(parts[max(0, len(parts)-2):], "-")
		}
		if binary != "" && FindBinary(binary, exists) == "" {
			return c.errorf(k, "the default runtime %s needs the program %s, which is not in the image", name, binary)
		}
	}
	return nil
}

// These depend on the machine: its addresses, users, cgroups and file systems.
var (
	machineKeys = []key{
		{"root"}, {"state"}, {"temp"}, {"oom_score"}, {"cgroup", "path"}, {"metrics", "address"}, {"debug", "address"},
		{"grpc", "address"}, {"grpc", "uid"}, {"grpc", "gid"}, {"grpc", "tcp_address"},
		{"ttrpc", "address"}, {"ttrpc", "uid"}, {"ttrpc", "gid"},
		cri("stream_server_address"), cri("containerd", "runtimes", "*", "cgroup_writable"),
	}
	kernelSnapshotters = []string{"overlayfs", "btrfs", "zfs", "devmapper", "erofs", "blockfile"}
)

// RenderForTrial is Render for a containerd that starts on the build host, without privileges or a network.
func (c *Config) RenderForTrial(files FS) ([]byte, error) {
	t, err := c.effective(files)
	if err != nil {
		return nil, err
	}
	for _, pattern := range machineKeys {
		for _, k := range match(t, nil, pattern) {
			// A value of the wrong type stays, for containerd to refuse.
			if _, isString := get[any](t, k).(string); isString != takesNumberOrBool(k) {
				remove(t, k)
			}
		}
	}
	disabled := get[[]any](t, key{"disabled_plugins"})
	snapshotter := cmp.Or(get[string](t, snapshotterKey), "overlayfs")
	if slices.Contains(kernelSnapshotters, snapshotter) && !slices.Contains(disabled, any(snapshotterPrefix+snapshotter)) {
		set(t, snapshotterKey, "native")
		t["disabled_plugins"] = slices.DeleteFunc(union(disabled, nil), func(id any) bool { return id == snapshotterPrefix+"native" })
	}
	t["required_plugins"] = slices.DeleteFunc(get[[]any](t, key{"required_plugins"}), func(id any) bool {
		return strings.HasPrefix(id.(string), snapshotterPrefix)
	})
	return toml.Marshal(t)
}

const snapshotterPrefix = "io.containerd.snapshotter.v1."

func takesNumberOrBool(k key) bool {
	return slices.Contains([]string{"oom_score", "uid", "gid", "cgroup_writable"}, k[len(k)-1])
}
