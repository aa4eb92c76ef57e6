package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"

	"github.com/nodebake/nodebake/internal/agent"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
)

var statusCommand = command{
	name:    "status",
	summary: "Show how far provisioning has come",
	description: `Show the state of provisioning and its steps, from ` + paths.Status + `.

If the latest run failed, the exit code is that of its failure. It is 168 if
there was no node config, 1 if the agent has not run yet, and otherwise 0.`,
	examples: []string{"nodebake-agent status --wait", "nodebake-agent status --json"},
	setup: func(flags *flag.FlagSet) runFunc {
		wait := flags.Bool("wait", false, "first wait until this boot's run has ended")
		asJSON := flags.Bool("json", false, "print the status as JSON")
		all := flags.Bool("all", false, "list the quick steps too")
		login := flags.Bool("login", false, "print the login message, which is empty once provisioning has succeeded")
		root := flags.String("root", "", "read the status from under `DIR`")

		return func(ctx context.Context, in invocation) error {
			h, err := openHost(*root)
			if err != nil {
				return err
			}
			if *login {
				_, err := io.WriteString(in.stdout, agent.LoginMessage(h))
				return err
			}
			s, err := loadStatus(ctx, h, *wait)
			if err != nil {
				return err
			}
			if *asJSON {
				err = writeJSON(in.stdout, s)
			} else {
				err = s.WriteTable(in.stdout, *all)
			}
			if err != nil {
				return err
			}
			return statusExitCode(s)
		}
	},
}

func loadStatus(ctx context.Context, h *host.Host, wait bool) (*status.Status, error) {
	s, err := agent.ReadStatus(h)
	if wait {
		s, err = agent.AwaitStatus(ctx, h)
	}
	switch {
	case ctx.Err() != nil:
		return nil, errors.New("interrupted before the run had ended")
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.New(fault.Other, "the agent has not run yet: there is no %s", paths.Status).WithHint("add --wait")
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", paths.Status, err)
	}
	return s, nil
}

func statusExitCode(s *status.Status) error {
	latest := s.Latest()
	if latest.State == status.Failed && latest.Failure != nil {
		return exitCode(latest.Failure.ExitCode)
	}
	if latest.State == status.Unconfigured {
		return exitCode(fault.Unconfigured)
	}
	return nil
}
