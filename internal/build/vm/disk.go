package vm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// Bus is how a disk is attached.
type Bus string

// The buses.
const (
	VirtioBlk  Bus = "virtio-blk"
	VirtioSCSI Bus = "virtio-scsi"
	NVMe       Bus = "nvme"
	USB        Bus = "usb"
	// CDROM is an optical drive on virtio-scsi.
	CDROM Bus = "cdrom"
	// SATACDROM is an optical drive on an AHCI controller, and IDECDROM one on the IDE controller of QEMU's older machine.
	SATACDROM Bus = "sata-cdrom"
	IDECDROM  Bus = "ide-cdrom"

	// The firmware has no driver for these SCSI controllers. If the first disk is on one, the firmware loads
	// the UKI from a copy of that disk's EFI system partition, which the guest sees as a read-only virtio disk.
	PVSCSI   Bus = "pvscsi"       // VMware's
	MegaRAID Bus = "megasas-gen2" // SAS 2108
	LSI      Bus = "lsi53c895a"   // Proxmox's default outside its web interface
	LSISAS   Bus = "mptsas1068"
)

func (b Bus) firmwareCanRead() bool {
	return !slices.Contains([]Bus{PVSCSI, MegaRAID, LSI, LSISAS}, b)
}

// Disk is a disk whose writes go to a qcow2 overlay.
type Disk struct {
	// Image is what the disk starts with. Empty means zeros.
	Image string
	// Format is Image's: raw (the default), vhd, vmdk, or the name of any other QEMU block driver.
	Format string
	// Size, in bytes, makes the disk larger than Image.
	Size int64
	// Bus defaults to VirtioBlk.
	Bus Bus
	// Serial names the disk in the guest's /dev/disk/by-id. It defaults to disk0, disk1 and so on.
	Serial string
	// Vendor and Product replace QEMU's own in a SCSI disk's description of itself.
	Vendor, Product string
	// Overlay is where to keep the writes. If the file exists, the disk starts as
	// it was left, enlarged to Size. Empty means that they are thrown away.
	Overlay string
	// NBD, if set, is the HOST:PORT of a block server that has the disk and takes its writes,
	// in place of Image, Size and Overlay. It needs Config.Unrestricted.
	NBD string
}

// ImageSize returns the size of the disk that an image file holds.
func ImageSize(ctx context.Context, image, format string) (int64, error) {
	image, driver, err := backing(image, format)
	if err != nil {
		return 0, err
	}
	out, err := qemuImg(ctx, "info", "--output=json", "-f", driver, image)
	if err != nil {
		return 0, err
	}
	var info struct {
		Size int64 `json:"virtual-size"`
	}
	if err := json.Unmarshal(out, &info); err != nil {
		return 0, fmt.Errorf("parse the output of qemu-img for %s: %w", image, err)
	}
	return info.Size, nil
}

// backing returns an image's path and format as QEMU wants them. An absolute
// path is never taken for a protocol, nor as relative to the overlay.
func backing(image, format string) (path, driver string, err error) {
	driver = cmp.Or(format, "raw")
	if format == "vhd" {
		driver = "vpc"
	}
	path, err = filepath.Abs(image)
	return path, driver, err
}

// makeOverlay creates the overlay at path, or enlarges the one that is there.
func (d Disk) makeOverlay(ctx context.Context, path string) error {
	size := strconv.FormatInt(d.Size, 10)
	if _, err := os.Stat(path); err == nil {
		if d.Size != 0 {
			_, err = qemuImg(ctx, "resize", "-f", "qcow2", path, size)
		}
		return err
	}
	if d.Image == "" {
		if d.Size <= 0 {
			return errors.New("it has neither an image nor a size")
		}
		_, err := qemuImg(ctx, "create", "-f", "qcow2", path, size)
		return err
	}
	least, err := ImageSize(ctx, d.Image, d.Format)
	if err != nil {
		return err
	}
	if d.Size != 0 && d.Size < least {
		return fmt.Errorf("%s has %d bytes, which do not fit on a disk of %d", d.Image, least, d.Size)
	}
	image, driver, err := backing(d.Image, d.Format)
	if err != nil {
		return err
	}
	_, err = qemuImg(ctx, "create", "-f", "qcow2", "-b", image, "-F", driver, path, strconv.FormatInt(max(d.Size, least), 10))
	return err
}

// prepare makes the overlay of the disk at the given position, and returns its arguments.
func (d Disk) prepare(ctx context.Context, position int, dir string) ([]string, error) {
	id := fmt.Sprintf("disk%d", position)
	args, err := d.deviceArgs(id, position == 0 && d.Bus.firmwareCanRead())
	if err != nil {
		return nil, err
	}
	if d.NBD != "" {
		return append(args, "-drive", fmt.Sprintf("if=none,id=%s,format=raw,file=nbd://%s", id, escape(d.NBD))), nil
	}
	overlay, err := filepath.Abs(cmp.Or(d.Overlay, filepath.Join(dir, id+".qcow2")))
	if err != nil {
		return nil, err
	}
	if err := d.makeOverlay(ctx, overlay); err != nil {
		return nil, err
	}
	// An overlay need not survive a crash of the host, so the guest's flushes are ignored.
	args = append(args, "-drive", fmt.Sprintf("if=none,id=%s,format=qcow2,cache=unsafe,discard=unmap,detect-zeroes=unmap,file=%s", id, escape(overlay)))
	if position > 0 || d.Bus.firmwareCanRead() {
		return args, nil
	}
	esp, err := espArgs(ctx, overlay, dir)
	if err != nil {
		return nil, fmt.Errorf("copy its EFI system partition: %w", err)
	}
	return append(args, esp...), nil
}

// deviceArgs returns the disk and its controller.
func (d Disk) deviceArgs(id string, boot bool) ([]string, error) {
	options := fmt.Sprintf("drive=%s,serial=%s", id, escape(cmp.Or(d.Serial, id)))
	if boot {
		options += ",bootindex=0"
	}
	if d.Vendor != "" {
		options += ",vendor=" + escape(d.Vendor)
	}
	if d.Product != "" {
		options += ",product=" + escape(d.Product)
	}
	behind := func(controller, device string) []string {
		return []string{"-device", controller + ",id=host-" + id, "-device", device + ",bus=host-" + id + ".0," + options}
	}
	switch d.Bus {
	case "", VirtioBlk:
		return []string{"-device", "virtio-blk-pci," + options}, nil
	case NVMe:
		return []string{"-device", "nvme," + options}, nil
	case USB:
		return behind("qemu-xhci", "usb-storage"), nil
	case VirtioSCSI:
		return behind("virtio-scsi-pci", "scsi-hd"), nil
	case LSISAS:
		options += ",wwn=0x5000c50000000001" // Linux ignores a disk without a SAS address
		return behind(string(d.Bus), "scsi-hd"), nil
	case PVSCSI, MegaRAID, LSI:
		return behind(string(d.Bus), "scsi-hd"), nil
	case CDROM:
		return behind("virtio-scsi-pci", "scsi-cd"), nil
	case SATACDROM:
		return behind("ich9-ahci", "ide-cd"), nil
	case IDECDROM:
		return behind("piix3-ide", "ide-cd"), nil
	}
	return nil, fmt.Errorf("unknown bus %q", d.Bus)
}

func qemuImg(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "qemu-img", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("qemu-img is not on PATH: " + installAdvice("qemu-utils"))
	case err != nil:
		return nil, fmt.Errorf("qemu-img %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
