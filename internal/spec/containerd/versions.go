package containerd

import "strings"

const (
	imagesPlugin  = "io.containerd.cri.v1.images"
	runtimePlugin = "io.containerd.cri.v1.runtime"
)

// shortNames are version 1's names of plugins, with the type that completes each.
var shortNames = map[string]string{
	"cri": "grpc.v1", "cgroups": "monitor.v1", "linux": "runtime.v1", "task": "runtime.v2", "scheduler": "gc.v1", "bolt": "metadata.v1",
	"opt": "internal.v1", "restart": "internal.v1", "tracing": "internal.v1", "otlp": "tracing.processor.v1",
	"aufs": "snapshotter.v1", "btrfs": "snapshotter.v1", "devmapper": "snapshotter.v1", "native": "snapshotter.v1",
	"overlayfs": "snapshotter.v1", "zfs": "snapshotter.v1", "diff-service": "service.v1", "tasks-service": "service.v1",
}

// moves take the settings of versions 3 and 4 to their places in version 2, from where containerd 2 moves them
// back as it starts. What only those versions have stays where it is: 2.x reads it there, and 1.7 ignores it.
var moves = []struct {
	from, to key
	// names are the settings to move, each NAME or FROM:TO. Without any, all move.
	names string
}{
	{plugin(imagesPlugin), cri("containerd"), "snapshotter disable_snapshot_annotations discard_unpacked_layers"},
	{plugin(imagesPlugin), cri(), "registry image_decryption max_concurrent_downloads stats_collect_period"},
	{plugin(imagesPlugin), cri(), "image_pull_progress_timeout image_pull_with_sync_fs"},
	{plugin(imagesPlugin, "pinned_images"), cri(), "sandbox:sandbox_image"},
	{plugin(runtimePlugin), cri(), ""},
	{plugin("io.containerd.monitor.task.v1.cgroups"), plugin("io.containerd.monitor.v1.cgroups"), ""},
	{plugin("io.containerd.monitor.container.v1.restart"), plugin("io.containerd.internal.v1.restart"), ""},
	{plugin("io.containerd.server.v1.grpc"), key{"grpc"}, ""},
	{plugin("io.containerd.server.v1.grpc-tcp"), key{"grpc"},
		"address:tcp_address tls_ca:tcp_tls_ca tls_cert:tcp_tls_cert tls_key:tcp_tls_key tls_common_name:tcp_tls_common_name"},
	{plugin("io.containerd.server.v1.ttrpc"), key{"ttrpc"}, ""},
	{plugin("io.containerd.server.v1.debug"), key{"debug"}, ""},
	{plugin("io.containerd.server.v1.metrics"), key{"metrics"}, ""},
	{plugin("io.containerd.metrics.v1.grpc-prometheus"), key{"metrics"}, ""},
}

// convert gives every setting its one name in version 2. It goes by the keys, since files often state no version, or the wrong one.
func convert(t table) {
	for _, id := range names(get[table](t, key{"plugins"})) {
		if full := fullName(id); full != id {
			move(t, plugin(id), plugin(full))
		}
	}
	for _, list := range pluginLists {
		ids := get[[]any](t, key{list})
		for i, id := range ids {
			ids[i] = fullName(id.(string))
		}
	}

	// Version 2 has a setting of this name, which belongs to the other plugin.
	statsPeriod := plugin(runtimePlugin, "stats_collect_period")
	period := remove(t, statsPeriod)
	for _, m := range moves {
		if m.names == "" {
			move(t, m.from, m.to)
		}
		for name := range strings.FieldsSeq(m.names) {
			from, to, renamed := strings.Cut(name, ":")
			if !renamed {
				to = from
			}
			move(t, m.from.child(from), m.to.child(to))
		}
	}
	if period != nil {
		set(t, statsPeriod, period)
	}

	// containerd 2 would take the mere presence of this table for a listener's settings, and drop those under [grpc].
	remove(t, plugin("io.containerd.server.v1.grpc-tcp"))
	// Likewise it would drop the shim manager's settings for this table, which in a dumped file only names the machine's own platform.
	if platforms := plugin("io.containerd.runtime.v2.task", "platforms"); len(get[[]any](t, platforms)) == 1 {
		remove(t, platforms)
	}
	for _, name := range names(get[table](t, runtimesKey)) {
		move(t, runtimesKey.child(name, "sandboxer"), runtimesKey.child(name, "sandbox_mode"))
	}
	convertBinDirs(t)
}

func fullName(id string) string {
	if kind, ok := shortNames[id]; ok {
		return "io.containerd." + kind + "." + id
	}
	return id
}

func move(t table, from, to key) {
	if value := remove(t, from); value != nil {
		walk(value, to, func(k key, v any) { set(t, k, v) })
	}
}

// convertBinDirs leaves at most one of bin_dir and bin_dirs, and prefers the one that 1.7 reads too.
func convertBinDirs(t table) {
	if get[string](t, binDirKey) == "" {
		remove(t, binDirKey)
	}
	dirs, ok := stringList(get[any](t, binDirsKey))
	switch {
	case !ok:
	case len(dirs) > 1:
		remove(t, binDirKey)
	case len(dirs) == 1 && get[any](t, binDirKey) == nil:
		remove(t, binDirsKey)
		set(t, binDirKey, dirs[0])
	default:
		remove(t, binDirsKey)
	}
}
