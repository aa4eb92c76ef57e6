//go:build bench && linux

package bench_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// row is a case and its measurements.
type row struct {
	name, peer, unit string
	// limit is the most that meets the target: for the ratio of nodebake's figure
	// to the peer's or, without a peer, for the figure itself.
	limit float64
	// target is that in words. A row without one is only for information.
	target string

	ours, theirs []float64
}

// faster returns a row of seconds whose target is to be some times faster than the peer.
func faster(name, peer string, times float64) row {
	return row{name: name, peer: peer, unit: "s", limit: 1 / times, target: fmt.Sprintf("%g× faster", times)}
}

// atMost returns a row of seconds whose target is to take at most some times as long as the peer.
func atMost(name, peer string, times float64) row {
	return row{name: name, peer: peer, unit: "s", limit: times, target: fmt.Sprintf("at most %g×", times)}
}

// table is the result of a run.
type table struct {
	rows  []*row
	notes []string
}

// record adds nodebake's figure to a row and, if it was measured, the peer's.
func (tb *table) record(t *testing.T, r row, figures ...float64) {
	t.Helper()
	t.Logf("%s: %.3f %s %s", r.name, figures, r.unit, r.peer)
	i := slices.IndexFunc(tb.rows, func(old *row) bool { return old.name == r.name && old.peer == r.peer })
	if i < 0 {
		i, tb.rows = len(tb.rows), append(tb.rows, &r)
	}
	columns := []*[]float64{&tb.rows[i].ours, &tb.rows[i].theirs}
	for n, figure := range figures {
		*columns[n] = append(*columns[n], figure)
	}
}

func (tb *table) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(tb.notes, text) {
		tb.notes = append(tb.notes, text)
	}
}

func (tb *table) markdown() string {
	var out strings.Builder
	out.WriteString("Figures are medians, with their range.\n\n" +
		"| Case | nodebake | Compared with | Its figure | Result | Target | Met | Runs |\n" +
		"|---|--:|---|--:|--:|---|---|--:|\n")
	for _, r := range tb.rows {
		judged, runs, met := median(r.ours), fmt.Sprint(len(r.ours)), ""
		if len(r.theirs) > 0 {
			judged /= median(r.theirs)
			if len(r.theirs) != len(r.ours) {
				runs += fmt.Sprint(", ", len(r.theirs))
			}
		}
		switch {
		case r.target == "":
		case judged <= r.limit:
			met = "yes"
		default:
			met = "**no**"
		}
		cells := []string{r.name, r.figure(r.ours), r.peer, r.figure(r.theirs), r.result(), r.target, met, runs}
		fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | "))
	}
	out.WriteString("\n")
	for _, note := range tb.notes {
		fmt.Fprintf(&out, "- %s\n", note)
	}
	return out.String()
}

func (r *row) figure(values []float64) string {
	if len(values) == 0 {
		return ""
	}
	text := number(median(values)) + " " + r.unit
	if low, high := number(slices.Min(values)), number(slices.Max(values)); low != high {
		text += " (" + low + "–" + high + ")"
	}
	return text
}

func (r *row) result() string {
	if len(r.theirs) == 0 {
		return ""
	}
	switch ratio := median(r.ours) / median(r.theirs); {
	case r.unit != "s":
		return number(ratio) + "×"
	case ratio < 1:
		return number(1/ratio) + "× faster"
	default:
		return number(ratio) + "× as long"
	}
}

func number(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
