package ui

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// page gathers paragraphs and tables, and escapes all text that it is given.
type page struct{ text strings.Builder }

// gap adds a blank line, unless the page is empty.
func (p *page) gap() {
	if p.text.Len() > 0 {
		p.text.WriteByte('\n')
	}
}

func (p *page) linef(format string, args ...any) {
	p.text.WriteString(escape(fmt.Sprintf(format, args...)) + "\n")
}

// table adds rows in aligned columns under a header, which may be nil. With no rows it adds nothing.
func (p *page) table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	if header != nil {
		rows = append([][]string{header}, rows...)
	}
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(w, escape(cell), "\t")
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // a strings.Builder does not fail
	p.gap()
	for line := range strings.Lines(aligned.String()) {
		p.text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

func mapText(cells []string, change func(string) string) []string {
	cells = slices.Clone(cells)
	for i := range cells {
		cells[i] = change(cells[i])
	}
	return cells
}

func rowsOf[T any](items []T, row func(T) []string) (rows [][]string) {
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

func sizeColumn(text string) string { return fmt.Sprintf("%10s", text) }
func sizeCell(size int64) string    { return sizeColumn(Bytes(size)) }
