package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/nodebake/nodebake/internal/build/tree"
)

// call sends a request and copies what comes back to w, up to the last reply.
func (s *Sandbox) call(ctx context.Context, req request, w io.Writer) (reply, error) {
	s.calling.Lock()
	defer s.calling.Unlock()
	defer context.AfterFunc(ctx, func() { _, _ = s.requests.Close(), s.replies.Close() })()
	if err := s.enc.Encode(req); err != nil {
		return reply{}, s.disconnected(ctx)
	}
	for {
		var r reply
		if err := s.dec.Decode(&r); err != nil {
			return reply{}, s.disconnected(ctx)
		}
		if r.Last {
			return r, r.failure()
		}
		if _, err := w.Write(r.Data); err != nil {
			return reply{}, err
		}
	}
}

// disconnected returns why the pipes to the sandbox have closed.
func (s *Sandbox) disconnected(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.Close()
	return fmt.Errorf("the sandbox ended early (%s)%s", s.process.ProcessState, s.stderr.Quote())
}

// request is one message to the sandbox; one field is set.
type request struct {
	Load *loadRequest
	Run  *Command
	Read *readRequest
	// Spawn starts a command of Exec's, and Kill names one by its reply's PID.
	Spawn *Command
	Kill  int
}

type readRequest struct{ All bool }

type loadRequest struct {
	Root      string
	Entries   []tree.Entry
	Options   Options
	Leftovers []string
}

// reply is a piece of output, or the end of a request.
type reply struct {
	Data []byte

	Last    bool
	Error   string
	Errno   syscall.Errno
	Exit    int
	PID     int
	Deleted []string
	// Accessed lists the files that commands have read.
	Accessed []string
	// NoEmulation says that Error is an ErrNoEmulation.
	NoEmulation bool
}

// remoteError keeps the errno of a failure in the sandbox, so that a full disk is still known as one.
type remoteError struct {
	text        string
	errno       syscall.Errno
	noEmulation bool
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Is(target error) bool {
	return e.errno != 0 && errors.Is(e.errno, target) || e.noEmulation && target == ErrNoEmulation
}

func (r *reply) failure() error {
	if r.Error == "" {
		return nil
	}
	return &remoteError{text: r.Error, errno: r.Errno, noEmulation: r.NoEmulation}
}
