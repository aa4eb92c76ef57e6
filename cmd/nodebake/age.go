package main

import (
	"regexp"
	"strconv"
	"time"
)

var daysOrWeeks = regexp.MustCompile(`^([0-9]{1,4})([dw])$`)

// parseAge adds days and weeks to Go's units. It returns 0 for anything else.
func parseAge(s string) time.Duration {
	m := daysOrWeeks.FindStringSubmatch(s)
	if m == nil {
		age, _ := time.ParseDuration(s)
		return age
	}
	days, _ := strconv.Atoi(m[1])
	if m[2] == "w" {
		days *= 7
	}
	return time.Duration(days) * 24 * time.Hour
}
