package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"

	"github.com/nodebake/nodebake/internal/agent"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/status"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

func statusCommand(ctx context.Context, args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("status", flag.ContinueOnError)
	wait := flags.Bool("wait", false, "wait until this boot's run has ended")
	asJSON := flags.Bool("json", false, "print JSON")
	all := flags.Bool("all", false, "list the quick steps too")
	login := flags.Bool("login", false, "print the login message, which is empty once all is well")
	root := flags.String("root", "", "read the status from under `DIR`")
	if err := parseFlags(flags, args, stdout); err != nil {
		return err
	}
	h, err := openHost(*root)
	if err != nil {
		return err
	}
	if *login {
		_, err := io.WriteString(stdout, agent.LoginMessage(h))
		return err
	}
	s, err := agent.ReadStatus(h)
	if *wait {
		s, err = agent.AwaitStatus(ctx, h)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted before the run had ended")
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.Other, "the agent has not run yet: there is no %s", paths.Status).WithHint("add --wait")
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", paths.Status, err)
	}

	if *asJSON {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(s)
	} else {
		err = s.WriteTable(stdout, *all)
	}
	if err != nil {
		return err
	}
	switch latest := s.Latest(); {
	case latest.State == status.Failed && latest.Failure != nil:
		return exitCode(latest.Failure.ExitCode)
	case latest.State == status.Unconfigured:
		return exitCode(fault.Unconfigured)
	}
	return nil
}
