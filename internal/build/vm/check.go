package vm

import "context"

// Tools is what Start would use.
type Tools struct {
	QEMU, Firmware string
	// Hypervisor is kvm or hvf if one is worth a try, and else empty.
	Hypervisor string
}

// FindTools looks for what a guest of an architecture needs, and starts none.
func FindTools(ctx context.Context, arch string) (Tools, error) {
	p, err := findPlatform(arch, false)
	if err != nil {
		return Tools{}, err
	}
	_, err = qemuImg(ctx, "--version")
	return Tools{QEMU: p.qemu, Firmware: p.firmware.code, Hypervisor: p.hypervisor()}, err
}
