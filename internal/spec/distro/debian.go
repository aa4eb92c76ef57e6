package distro

import (
	"slices"
	"strings"
)

var trixie = Release{
	Distro: "debian", Name: "trixie", Version: "13", Ecosystem: "Debian:13",

	Main: Archive{
		Name: "debian", URL: "http://ftp.debian.org/debian", MirrorEnv: "NODEBAKE_APT_MIRROR",
		Suites: []string{"trixie", "trixie-updates"},
	},
	Security: Archive{
		Name: "debian-security", URL: "http://security.debian.org/debian-security", MirrorEnv: "NODEBAKE_APT_SECURITY_MIRROR",
		Suites: []string{"trixie-security"},
	},
	Components:     []string{"main"},
	SecuritySuffix: "-security",
	Snapshot:       "https://snapshot.debian.org",
	HostSuites:     strings.Fields("bullseye bookworm trixie forky duke sid oldstable stable testing unstable"),
	// These are from the package debian-archive-keyring. The previous release's keys sign this one's archives too.
	KeyFiles: []string{
		"debian-archive-bookworm-automatic.asc", "debian-archive-bookworm-security-automatic.asc",
		"debian-archive-trixie-automatic.asc", "debian-archive-trixie-security-automatic.asc", "debian-archive-trixie-stable.asc",
	},
	KeyringPath: "/usr/share/keyrings/debian-archive-keyring.gpg",
	SourcesPath: "/etc/apt/sources.list.d/debian.sources",

	Base: System{
		Packages:    slices.Sorted(slices.Values(slices.Concat(nodePackages, []string{"systemd-repart"}))),
		Placeholder: "linux-initramfs-tool", // the kernel depends on an initramfs generator, and nodebake writes its own initramfs
		Independent: []string{"ca-certificates"},
	},
	Mounter: System{
		Packages:    []string{"cifs-utils", "mount", "netbase", "nfs-common"},
		Placeholder: "python3", // cifs-utils needs it only for its diagnostic scripts
	},
	BundlePackages: strings.Fields("apparmor ca-certificates conntrack e2fsprogs ethtool iproute2 iptables kmod nftables socat sudo"),
	Kernel: Kernel{
		Default: "linux-image-cloud-ARCH", ImagePrefix: "linux-image-", TiedPrefixes: []string{"linux-headers-"},
		Source: "linux", SignedSource: "linux-signed",
	},
	Runtime: Runtime{
		Containerd:        Binary{Package: "containerd", Path: "/usr/bin/containerd"},
		Runc:              Binary{Package: "runc", Path: "/usr/sbin/runc"},
		CNI:               Binary{Package: "containernetworking-plugins", Path: "/usr/lib/cni/bridge"},
		ContainerdVersion: "1.7", LastKubernetesMinor: 35,
	},
	Emulator: Binary{Package: "qemu-user", Path: "/usr/bin/qemu-ARCH"},

	EnabledUnits: []string{"systemd-networkd.service"},
	MaskedUnits: strings.Fields(`
		apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service
		modprobe@drm.service systemd-firstboot.service`),
}

// forky is Debian testing. trixie's keys sign its archives.
func forky() Release {
	r := trixie
	r.Name, r.Version, r.Ecosystem = "forky", "14", "Debian:14"
	r.Main.Suites, r.Security.Suites = []string{"forky", "forky-updates"}, []string{"forky-security"}
	r.KeyringPath = "/usr/share/keyrings/debian-archive-keyring.pgp"
	// In trixie these come as dependencies. systemd only recommends the libraries, and without them ignores the units' confinement.
	r.Base.Packages = slices.Concat(r.Base.Packages, strings.Fields("adduser bsdutils libapparmor1 libbpf1 libseccomp2 mount passwd"))
	r.Runtime.ContainerdVersion, r.Runtime.LastKubernetesMinor = "2.1", 35
	return r
}
