package ui

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// lineHandler prints log records as plain lines.
type lineHandler struct {
	out     io.Writer
	verbose bool
	attrs   []slog.Attr
}

// NewLogger returns a logger that prints warnings, or everything if verbose is set. It redacts URLs.
func NewLogger(out io.Writer, verbose bool) *slog.Logger {
	return safeurl.Logger(slog.New(lineHandler{out: out, verbose: verbose}), os.Args...)
}

func (h lineHandler) Enabled(_ context.Context, level slog.Level) bool {
	return h.verbose || level >= slog.LevelWarn
}

func (h lineHandler) Handle(_ context.Context, r slog.Record) error {
	var line string
	if r.Level >= slog.LevelWarn {
		line = "warning: "
	}
	for _, a := range h.attrs {
		line += a.Value.String() + ": "
	}
	line += r.Message
	r.Attrs(func(a slog.Attr) bool {
		line += " " + a.String()
		return true
	})
	_, err := fmt.Fprintln(h.out, line)
	return err
}

func (h lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h lineHandler) WithGroup(string) slog.Handler { return h }
