package platform

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// ebsDeviceName keeps a name from leading out of /dev, or from being two names to udev.
var ebsDeviceName = lazyregexp.New(`^[a-z]+\d*$`)

// EBSDiskName returns the name under which an EBS volume on NVMe is attached to its instance, such as "xvdb" or "sdf".
func EBSDiskName(device string) (string, error) {
	controller, err := identifyController(device)
	if err != nil {
		return "", err
	}
	namespace, err := identifyNamespace(device)
	if err != nil {
		return "", err
	}
	name, err := parseEBSDiskName(controller, namespace)
	if err != nil {
		return "", fmt.Errorf("%s: %w", device, err)
	}
	return name, nil
}

// parseEBSDiskName prefers the namespace's name to the controller's, as Amazon's ebsnvme-id does.
func parseEBSDiskName(controller *nvmeController, namespace *nvmeNamespace) (string, error) {
	const nameSize = 32
	if model := paddedText(controller.model()); model != "Amazon Elastic Block Store" {
		return "", fmt.Errorf("its model is %q, so it is not an EBS volume", model)
	}
	name := cmp.Or(paddedText(namespace.vendorData()[:nameSize]), paddedText(controller.vendorData()[:nameSize]))
	if name == "" {
		return "", errors.New("its vendor data has no device name")
	}
	name = strings.TrimPrefix(name, "/dev/")
	if !ebsDeviceName.MatchString(name) {
		return "", fmt.Errorf("its device name %q is not of the form xvdb or sda1", name)
	}
	return name, nil
}

// paddedText reads a field that is filled up with spaces, or ended by a zero.
func paddedText(field []byte) string {
	text, _, _ := strings.Cut(string(field), "\x00")
	return strings.TrimSpace(text)
}
