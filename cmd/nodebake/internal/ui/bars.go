package ui

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/nodebake/nodebake/builder"
)

// taskWidth is the width of a task's name; longer ones keep their end, which tells them apart.
const taskWidth = 36

// bars draws a bar for each running task, and leaves a line for each that has ended.
type bars struct {
	*mpb.Progress

	mu    sync.Mutex
	tasks map[string]*barTask
}

type barTask struct {
	bar     *mpb.Bar
	started time.Time
}

func newBars(out io.Writer) *bars {
	return &bars{Progress: mpb.New(mpb.WithOutput(out), mpb.WithWidth(24)), tasks: map[string]*barTask{}}
}

func (b *bars) Event(e builder.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	task := b.tasks[e.Task]
	if task == nil {
		task = &barTask{started: time.Now()}
		task.bar = b.addBar(e.Task, task.started)
		b.tasks[e.Task] = task
	}
	if e.State == builder.Running {
		if e.Total > 0 {
			task.bar.SetTotal(e.Total, false)
			task.bar.SetCurrent(e.Done)
		}
		return
	}
	task.bar.Abort(true)
	delete(b.tasks, e.Task)
	fmt.Fprintln(b, endLine(e, time.Since(task.started)))
}

// addBar shows a spinner until the task's size is known.
func (b *bars) addBar(name string, started time.Time) *mpb.Bar {
	if runes := []rune(name); len(runes) > taskWidth {
		name = "…" + string(runes[len(runes)-taskWidth+1:])
	}
	bar, spinner := mpb.BarStyle().Build(), mpb.SpinnerStyle().PositionLeft().Build()
	filler := mpb.BarFillerFunc(func(w io.Writer, s decor.Statistics) error {
		if s.Total > 0 {
			return bar.Fill(w, s)
		}
		return spinner.Fill(w, s)
	})
	return b.New(0, fillerBuilder{filler},
		mpb.PrependDecorators(decor.Name(name, decor.WC{W: taskWidth, C: decor.DindentRight})),
		mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
			if s.Total > 0 {
				return formatProgress(s.Current, s.Total, time.Since(started))
			}
			return formatDuration(time.Since(started))
		})))
}

func (b *bars) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, task := range b.tasks {
		task.bar.Abort(true)
	}
	b.Wait()
}

type fillerBuilder struct{ mpb.BarFiller }

func (f fillerBuilder) Build() mpb.BarFiller { return f.BarFiller }
