package safeurl

import (
	"context"
	"log/slog"
)

// Logger returns a logger that applies Text to every message and attribute,
// for inputs and the environment, and passes them on to log.
func Logger(log *slog.Logger, inputs ...string) *slog.Logger {
	return slog.New(handler{log.Handler(), withEnvironment(inputs)})
}

type handler struct {
	next   slog.Handler
	inputs []string
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	clean := slog.NewRecord(r.Time, r.Level, Text(r.Message, h.inputs...), r.PC)
	for a := range r.Attrs {
		clean.AddAttrs(h.attr(a))
	}
	return h.next.Handle(ctx, clean)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.next.WithAttrs(h.attrs(attrs)), h.inputs}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.next.WithGroup(name), h.inputs}
}

func (h handler) attrs(attrs []slog.Attr) []slog.Attr {
	clean := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		clean[i] = h.attr(a)
	}
	return clean
}

// attr keeps the type of a value that has nothing to hide.
func (h handler) attr(a slog.Attr) slog.Attr {
	value := a.Value.Resolve()
	if value.Kind() == slog.KindGroup {
		return slog.GroupAttrs(a.Key, h.attrs(value.Group())...)
	}
	if text := Text(value.String(), h.inputs...); text != value.String() {
		return slog.String(a.Key, text)
	}
	return a
}
