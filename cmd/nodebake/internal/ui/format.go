package ui

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
)

// Bytes formats a size in binary units.
func Bytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, "KMGT"
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}

func formatRate(bytes int64, took time.Duration) string {
	return Bytes(int64(float64(bytes)/max(took, time.Millisecond).Seconds())) + "/s"
}

func formatProgress(done, total int64, took time.Duration) string {
	return Bytes(done) + " of " + Bytes(total) + ", " + formatRate(done, took)
}

func formatDuration(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

// JSON prints a value as indented JSON that is safe to show in a terminal.
func JSON(out io.Writer, report any) error {
	document, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, escapeJSON(string(document)))
	return err
}

// shortDigest keeps as much of a digest as container tools show.
func shortDigest(digest string) string {
	return fmt.Sprintf("%.12s", strings.TrimPrefix(digest, "sha256:"))
}
