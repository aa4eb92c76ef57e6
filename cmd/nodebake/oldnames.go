package main

import (
	"io"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
)

type display = *oldDisplay

type oldDisplay struct{ ui.Progress }

func newDisplay(out io.Writer) display      { return &oldDisplay{ui.NewProgress(out)} }
func (d *oldDisplay) event(e builder.Event) { d.Event(e) }
func (d *oldDisplay) close()                { d.Close() }

var newLogger, formatBytes, printJSON = ui.NewLogger, ui.Bytes, ui.JSON
