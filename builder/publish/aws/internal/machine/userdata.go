package machine

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
	"github.com/nodebake/nodebake/internal/spec/userdata"
)

const (
	maxUserData = 16 << 10
	// dataPlaceholder stands for the data disk's device. The real name holds an ID that a new volume does not have yet.
	dataPlaceholder = "/dev/disk/by-id/nodebake-data"
)

// dataDevice is udev's link to a volume on a Nitro instance.
func dataDevice(volumeID string) string {
	return "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.ReplaceAll(volumeID, "-", "")
}

// ValidateUserData fails if EC2 would not take a node config, or if its placeholder cannot be replaced.
func ValidateUserData(config []byte, hasDataDisk bool) error {
	switch {
	case !hasDataDisk && bytes.Contains(config, []byte(dataPlaceholder)):
		return validate.Errorf("DataDisk", "the node config names %s, but the machine gets no data disk", dataPlaceholder)
	case hidesPlaceholder(config):
		return validate.Errorf("UserData",
			"the node config names %s inside gzip or base64, where it cannot be replaced; give it as plain text", dataPlaceholder)
	}
	_, err := encodeUserData(config, "vol-0123456789abcdef0")
	return err
}

// hidesPlaceholder reports whether the agent would still find dataPlaceholder once it has been replaced.
func hidesPlaceholder(config []byte) bool {
	parts, _ := userdata.Unpack(bytes.ReplaceAll(config, []byte(dataPlaceholder), nil))
	return slices.ContainsFunc(parts, func(p userdata.Part) bool { return bytes.Contains(p.Data, []byte(dataPlaceholder)) })
}

// encodeUserData returns a node config as RunInstances takes it, compressed if it would not fit otherwise.
func encodeUserData(config []byte, volumeID string) (string, error) {
	data := bytes.ReplaceAll(config, []byte(dataPlaceholder), []byte(dataDevice(volumeID)))
	if len(data) > maxUserData {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
		_, _ = w.Write(data) // writing to a buffer cannot fail
		w.Close()
		data = packed.Bytes()
	}
	if len(data) > maxUserData {
		return "", validate.Errorf("UserData",
			"the node config has %d bytes even with gzip, and EC2 takes %d; bake its large files into the image", len(data), maxUserData)
	}
	return base64.StdEncoding.EncodeToString(data), nil
}
