package platform

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// gceDeviceName keeps a name from leading out of /dev/disk/by-id, or from being two names to udev.
var gceDeviceName = lazyregexp.New(`^[\w.-]+$`)

// GCEDiskName returns the name under which a persistent disk on NVMe is attached to its instance.
func GCEDiskName(device string) (string, error) {
	namespace, err := identifyNamespace(device)
	if err != nil {
		return "", err
	}
	name, err := parseGCEDiskName(namespace)
	if err != nil {
		return "", fmt.Errorf("%s: %w", device, err)
	}
	return name, nil
}

// parseGCEDiskName reads the JSON object that starts the namespace's vendor-specific bytes.
func parseGCEDiskName(namespace *nvmeNamespace) (string, error) {
	if size := binary.LittleEndian.Uint64(namespace[:]); size == 0 {
		return "", errors.New("the namespace is not active")
	}
	var vendor struct {
		DeviceName string `json:"device_name"`
	}
	// Unlike Unmarshal, a Decoder does not mind the padding that follows.
	if json.NewDecoder(bytes.NewReader(namespace.vendorData())).Decode(&vendor) != nil || vendor.DeviceName == "" {
		return "", errors.New("its vendor data has no device_name, so it is not a persistent disk of Compute Engine")
	}
	if !gceDeviceName.MatchString(vendor.DeviceName) {
		return "", fmt.Errorf("its device_name %.80q has characters other than letters, digits and \"._-\"", vendor.DeviceName)
	}
	return vendor.DeviceName, nil
}
