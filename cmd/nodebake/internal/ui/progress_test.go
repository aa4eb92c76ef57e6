package ui

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder"
)

func TestPlainLines(t *testing.T) {
	var out bytes.Buffer
	d := NewProgress(&out)
	for _, e := range []builder.Event{
		{Task: "base", State: builder.Running},
		{Task: "base", State: builder.Running, Done: 1, Total: 2},
		{Task: "base", State: builder.Cached},
	} {
		d.Event(e)
	}
	log := NewLogger(d, false).With("from", "dpkg")
	log.Debug("hidden")
	log.Warn("shown", "n", 1)
	d.Close()
	if want := "base: started\nbase: from the cache\nwarning: dpkg: shown n=1\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestFormatBytes(t *testing.T) {
	var got []string
	for _, n := range []int64{0, 1023, 1536, 5 << 30, 1 << 60} {
		got = append(got, Bytes(n))
	}
	if want := fmt.Sprint("0 B|1023 B|1.5 KiB|5.0 GiB|", 1<<20, ".0 TiB"); strings.Join(got, "|") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
