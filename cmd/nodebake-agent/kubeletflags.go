package main

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"os"

	"github.com/nodebake/nodebake/internal/agent"
)

func kubeletFlagsCommand(ctx context.Context, args []string, stdout io.Writer) error {
	if err := parseFlags(flag.NewFlagSet("kubelet-flags", flag.ContinueOnError), args, stdout); err != nil {
		return err
	}
	h, err := openHost("")
	if err != nil {
		return err
	}
	return agent.SettleKubeletFlags(ctx, agent.Options{Host: h, Log: slog.New(slog.NewTextHandler(stdout, withoutTime()))}, os.Getenv)
}
