package host

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// netlinkWatch uses only the arrival of the kernel's messages, so one that is dropped does no harm.
type netlinkWatch struct{ *os.File }

func (linux) watchNetwork() (NetworkWatch, error) {
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return netlinkWatch{os.NewFile(uintptr(fd), "netlink")}, nil
}

func (w netlinkWatch) Wait(ctx context.Context, d time.Duration) (changed bool, err error) {
	conn, err := w.SyscallConn()
	if err != nil {
		return false, err
	}
	if err := w.SetReadDeadline(time.Now().Add(d)); err != nil {
		return false, err
	}
	defer context.AfterFunc(ctx, func() { _ = w.SetReadDeadline(time.Now()) })()
	// The only error is the deadline's.
	_ = conn.Read(func(fd uintptr) bool {
		for discard := make([]byte, 1); ; changed = true {
			if _, err := unix.Read(int(fd), discard); err != nil && !errors.Is(err, unix.ENOBUFS) {
				return changed
			}
		}
	})
	return changed, context.Cause(ctx)
}
