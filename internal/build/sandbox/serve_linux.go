package sandbox

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
)

// The names under which a binary runs as a sandbox.
const (
	waitingName = "nodebake-sandbox-start"
	servingName = "nodebake-sandbox"
)

// The pipes from and to the parent, and the socket on which it sends files.
const (
	requestsFD = 3
	repliesFD  = 4
	filesFD    = 5
)

// init turns this process into the sandbox when it was started as one. It is
// here, not in main, so that any binary that imports the builder can build.
func init() {
	if len(os.Args) != 1 || os.Getpid() != 1 {
		return
	}
	switch os.Args[0] {
	case waitingName:
		// A process gets its capabilities from an exec that follows its id map.
		if n, _ := syscall.Read(requestsFD, make([]byte, 1)); n == 1 {
			fmt.Fprintln(os.Stderr, syscall.Exec("/proc/self/exe", []string{servingName}, nil))
		}
		os.Exit(1)
	case servingName:
		serve()
		os.Exit(0)
	}
}

// server is the inside of a sandbox.
type server struct {
	mu   sync.Mutex // guards enc
	enc  *gob.Encoder
	root *root
}

func serve() {
	syscall.CloseOnExec(requestsFD)
	syscall.CloseOnExec(repliesFD)
	syscall.CloseOnExec(filesFD)
	syscall.Umask(0o022)
	s := &server{enc: gob.NewEncoder(os.NewFile(repliesFD, "replies"))}
	requests, closed := make(chan request), make(chan struct{})
	go func() {
		defer close(closed)
		for dec := gob.NewDecoder(os.NewFile(requestsFD, "requests")); ; {
			var r request
			if dec.Decode(&r) != nil {
				return
			}
			requests <- r
		}
	}()
	for {
		select {
		case r := <-requests:
			_ = s.send(s.handle(r, closed))
		case <-closed:
			if s.root != nil {
				s.root.remove()
			}
			return
		}
	}
}

func (s *server) handle(r request, closed <-chan struct{}) reply {
	last := reply{Last: true}
	var err error
	switch {
	case r.Load != nil:
		for _, dir := range r.Load.Leftovers {
			_ = os.RemoveAll(dir)
		}
		s.root = &root{dir: r.Load.Root, options: r.Load.Options}
		err = s.root.load(r.Load.Entries, closed)
	case r.Spawn != nil:
		last.PID, err = s.root.spawn(*r.Spawn)
	case r.Kill != 0 && s.root.session != nil:
		s.root.session.kill(r.Kill)
	case r.Run != nil:
		s.root.endSession()
		last.Exit, err = s.root.run(*r.Run, s, closed)
	case r.Read != nil:
		s.root.endSession()
		err = s.sendChanges(r.Read.All, &last)
	}
	if err != nil {
		last.Error = err.Error()
		errors.As(err, &last.Errno)
		last.NoEmulation = errors.Is(err, ErrNoEmulation)
	}
	return last
}

func (s *server) sendChanges(all bool, last *reply) (err error) {
	w := bufio.NewWriterSize(s, 1<<20)
	last.Deleted, last.Accessed, err = s.root.changes(w, all)
	if err != nil {
		return err
	}
	return w.Flush()
}

// Write sends output to the parent.
func (s *server) Write(p []byte) (int, error) {
	return len(p), s.send(reply{Data: p})
}

func (s *server) send(r reply) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.enc.Encode(r)
}
