package ui

import (
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/builder"
)

// Doctor prints a table of host checks.
func Doctor(out io.Writer, checks []builder.HostCheck) {
	const row = "%-10s%-10s%s\n"
	fmt.Fprintf(out, row, "CHECK", "RESULT", "DETAIL")
	for _, c := range checks {
		name, result := c.Name, strings.Replace(c.Status, "failed", "FAILED", 1)
		for line := range strings.SplitSeq(c.Detail, "\n") {
			fmt.Fprintf(out, row, name, result, strings.TrimPrefix(line, "    "))
			name, result = "", ""
		}
	}
}

// DoctorJSON is Doctor as JSON.
func DoctorJSON(out io.Writer, checks []builder.HostCheck, ok bool) error {
	report := doctorReport{OK: ok}
	for _, c := range checks {
		report.Checks = append(report.Checks, hostCheckReport{c.Name, c.Status, c.Detail})
	}
	return JSON(out, report)
}

type doctorReport struct {
	OK     bool              `json:"ok"`
	Checks []hostCheckReport `json:"checks"`
}

type hostCheckReport struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	Detail string `json:"detail"`
}
