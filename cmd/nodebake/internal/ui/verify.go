package ui

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/nodebake/nodebake/builder"
)

// Verify prints a table of checks.
func Verify(out io.Writer, checks []builder.Check) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nCHECK\tRESULT\t%7s\tDETAIL\n", "TIME")
	for _, c := range checks {
		result := "FAILED"
		if c.OK {
			result = "ok"
		}
		detail, _, _ := strings.Cut(c.Detail, "\n")
		fmt.Fprintf(table, "%s\t%s\t%7s\t%s\n", c.Name, result, formatDuration(c.Took), escape(detail))
	}
	return table.Flush()
}

type verifyReport struct {
	OK     bool          `json:"ok"`
	Checks []checkReport `json:"checks"`
}

type checkReport struct {
	Name    string  `json:"name"`
	OK      bool    `json:"ok"`
	Seconds float64 `json:"seconds"`
	Detail  string  `json:"detail"`
}

// VerifyJSON is Verify as JSON.
func VerifyJSON(out io.Writer, checks []builder.Check, ok bool) error {
	report := verifyReport{OK: ok, Checks: []checkReport{}}
	for _, c := range checks {
		report.Checks = append(report.Checks, checkReport{c.Name, c.OK, seconds(c.Took), c.Detail})
	}
	return JSON(out, report)
}
