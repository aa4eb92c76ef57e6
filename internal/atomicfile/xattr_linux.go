package atomicfile

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	aclXattr = "system.posix_acl_access"
	// maxXattr is Linux's limit for a value, and for a list of names.
	maxXattr = 64 << 10
)

// readXattrs returns those that can be read, without capabilities and integrity signatures, which hold for one content only.
func readXattrs(path string) map[string][]byte {
	buf := make([]byte, maxXattr)
	n, err := unix.Listxattr(path, buf)
	if err != nil {
		return nil
	}
	xattrs := map[string][]byte{}
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		if name == "" || name == "security.capability" || name == "security.ima" || name == "security.evm" {
			continue
		}
		if n, err := unix.Getxattr(path, name, buf); err == nil {
			xattrs[name] = append([]byte{}, buf[:n]...)
		}
	}
	return xattrs
}

// setXattrs fails only over the ACL, without which the mode could give the group more than it had.
func setXattrs(f *os.File, xattrs map[string][]byte) error {
	fd := int(f.Fd())
	for name, value := range xattrs {
		if name != aclXattr {
			_ = unix.Fsetxattr(fd, name, value, 0)
		}
	}
	acl, hasACL := xattrs[aclXattr]
	if hasACL {
		if err := unix.Fsetxattr(fd, aclXattr, acl, 0); err != nil {
			return fmt.Errorf("keep the ACL of %s: %w", f.Name(), err)
		}
		return nil
	}
	// The directory's default ACL may have given it one.
	if err := unix.Fremovexattr(fd, aclXattr); err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.EOPNOTSUPP) {
		return fmt.Errorf("remove the inherited ACL of %s: %w", f.Name(), err)
	}
	return nil
}

func readOpenXattrs(f *os.File) map[string][]byte {
	return readXattrs(fmt.Sprintf("/proc/self/fd/%d", f.Fd()))
}
