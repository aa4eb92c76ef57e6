package vm

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// prepare writes the machine's files into dir and returns QEMU's arguments, but for the accelerator.
func (c Config) prepare(ctx context.Context, p platform, dir string) ([]string, error) {
	if len(c.Disks) == 0 {
		return nil, errors.New("it has no disk")
	}
	template, err := os.ReadFile(p.firmware.vars)
	if err != nil {
		return nil, err
	}
	if c.SecureBoot != nil {
		if err := enrol(template, c.SecureBoot); err != nil {
			return nil, fmt.Errorf("enrol the certificate in a copy of %s: %w", p.firmware.vars, err)
		}
	}
	vars := filepath.Join(dir, "vars.fd")
	if err := os.WriteFile(vars, template, 0o600); err != nil {
		return nil, err
	}
	network := "user,id=net,restrict=on"
	if c.Unrestricted {
		network = "user,id=net"
	}
	for _, rule := range c.Forwards {
		network += ",hostfwd=" + escape(rule)
	}
	args := []string{
		"-machine", p.machine, "-nodefaults", "-no-user-config", "-display", "none",
		// A guest that panics and resets has failed; it gets no second try.
		"-no-reboot",
		"-smp", strconv.Itoa(cmp.Or(c.CPUs, 1)), "-m", strconv.Itoa(cmp.Or(c.MemoryMiB, 2048)),
		"-drive", "if=pflash,format=raw,readonly=on,file=" + escape(p.firmware.code),
		"-drive", "if=pflash,format=raw,file=" + escape(vars),
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-chardev", "socket,id=shell,fd=3",
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=shell,name=" + shellName,
		"-device", "virtio-rng-pci",
	}
	args = append(args, p.extra...)
	if len(c.NICs) == 0 {
		args = append(args, "-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=")
	}
	for i, nic := range c.NICs {
		id := "net" + strconv.Itoa(i)
		args = append(args, "-netdev", "socket,id="+id+",connect="+escape(nic.Connect),
			"-device", "virtio-net-pci,romfile=,netdev="+id+",mac="+escape(nic.MAC))
	}
	for i, d := range c.Disks {
		more, err := d.prepare(ctx, i, dir)
		if err != nil {
			return nil, fmt.Errorf("disk %d: %w", i, err)
		}
		args = append(args, more...)
	}

	// Entries and credentials may be secret, so they stay off the command line.
	for i, name := range slices.Sorted(maps.Keys(c.FwCfg)) {
		path := filepath.Join(dir, fmt.Sprintf("fw_cfg%d", i))
		if err := os.WriteFile(path, c.FwCfg[name], 0o600); err != nil {
			return nil, err
		}
		args = append(args, "-fw_cfg", "name="+escape(name)+",file="+escape(path))
	}
	credentials := shellCredentials()
	maps.Copy(credentials, c.Credentials)
	for i, name := range slices.Sorted(maps.Keys(credentials)) {
		path := filepath.Join(dir, fmt.Sprintf("credential%d", i))
		// See systemd.system-credentials(7) and smbios-type-11(7).
		text := "io.systemd.credential.binary:" + name + "=" + base64.StdEncoding.EncodeToString(credentials[name])
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return nil, err
		}
		args = append(args, "-smbios", "type=11,path="+escape(path))
	}
	for _, s := range c.SMBIOS {
		args = append(args, "-smbios", s)
	}
	return args, nil
}

// escape makes s one value in a list of QEMU options.
func escape(s string) string { return strings.ReplaceAll(s, ",", ",,") }
