package job

import (
	"errors"
	"testing"

	"github.com/nodebake/nodebake/internal/usage"
)

func TestNewRootSize(t *testing.T) {
	for _, c := range []struct {
		option int
		disk   int64
		want   RootSize
	}{
		{0, 2 << 30, RootSize{GiB: 20}},
		{0, 20 << 30, RootSize{GiB: 20}},
		{0, 20<<30 + 1<<20, RootSize{GiB: 21}},
		{2, 2 << 30, RootSize{GiB: 2, Explicit: true}},
		{100, 2 << 30, RootSize{GiB: 100, Explicit: true}},
		{2, 2<<30 + 1<<20, RootSize{}},
	} {
		got, err := NewRootSize(c.option, c.disk)
		if got != c.want || errors.As(err, new(*usage.Error)) != (c.want.GiB == 0) {
			t.Errorf("%d GiB for %d bytes: got %+v, %v, want %+v", c.option, c.disk, got, err, c.want)
		}
	}
}
