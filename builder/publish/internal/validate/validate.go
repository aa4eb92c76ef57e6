// Package validate has the checks of settings that the clouds share. Each failure is a *publish.UsageError.
package validate

import (
	"bytes"
	"math"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/usage"
)

// Errorf returns the error for an invalid setting. option is the name of its field.
func Errorf(option usage.Option, format string, args ...any) error {
	return &usage.Error{Option: option, Message: safeurl.Sprintf(format, args...)}
}

// Publish applies the rules that hold on every cloud, and a cloud's limit on the root size.
func Publish(o publish.Options, maxRootGiB int) error {
	if err := version(o.Version); err != nil {
		return err
	}
	if o.RootSizeGiB < 0 || o.RootSizeGiB > maxRootGiB {
		return Errorf("RootSizeGiB", "the root size is %d GiB, and must be from 1 to %d", o.RootSizeGiB, maxRootGiB)
	}
	if _, err := verify.ParseAllowed(o.AllowSecrets); err != nil {
		return Errorf(usage.AllowSecrets, "%v", err)
	}
	return Common(o.Common)
}

// Launch applies the rules that hold on every cloud.
func Launch(o publish.LaunchOptions) error {
	switch {
	case o.Name == "":
		return Errorf("Name", "the machine needs a name, by which a second run finds it")
	case len(bytes.TrimSpace(o.UserData)) == 0:
		return Errorf("UserData", "the node config is empty")
	case o.BootDiskGiB < 0:
		return Errorf("BootDiskGiB", "the boot disk's size cannot be negative")
	case o.DataDiskGiB < 0:
		return Errorf("DataDiskGiB", "the data disk's size cannot be negative")
	case o.DataDiskGiB > 0 && o.DataDisk == "":
		return Errorf("DataDisk", "the data disk has a size and no name")
	case o.InternalAddress != "" && !IsIPv4(o.InternalAddress):
		return Errorf("InternalAddress", "the internal address %q is not an IPv4 address", o.InternalAddress)
	}
	return Common(o.Common)
}

// Common applies the rules of every operation.
func Common(c publish.Common) error {
	for key := range c.Tags {
		if strings.HasPrefix(strings.ToLower(key), "nodebake-") {
			return Errorf("Tags", `the tag %s starts with "nodebake-", which is reserved for nodebake's own tags`, key)
		}
	}
	if c.RetryFor < 0 {
		return Errorf("RetryFor", "the retry timeout cannot be negative")
	}
	if c.RetryWait < 0 {
		return Errorf("RetryWait", "the retry delay cannot be negative")
	}
	return nil
}

var versionPattern = regexp.MustCompile(`^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)$`)

func version(v string) error {
	if v == "" {
		return nil
	}
	if !versionPattern.MatchString(v) {
		return Errorf("Version", "the version %q is not X.Y.Z: three numbers, with no leading zeros and no suffix", v)
	}
	for number := range strings.SplitSeq(v, ".") {
		if _, err := strconv.ParseInt(number, 10, 32); err != nil {
			return Errorf("Version", "the version %s has a number above %d", v, math.MaxInt32)
		}
	}
	return nil
}

// Endpoint checks the URL of a service, unless it is empty. The message leaves
// the URL out, since someone may have pasted a signed one.
func Endpoint(option usage.Option, service, endpoint string, schemes ...string) error {
	if endpoint == "" {
		return nil
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme) || safeurl.HasSecret(endpoint) {
		return Errorf(option, "the %s endpoint must be an %s URL with no user name or query", service, strings.Join(schemes, " or "))
	}
	return nil
}

// IsIPv4 reports whether text is an IPv4 address.
func IsIPv4(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Is4()
}
