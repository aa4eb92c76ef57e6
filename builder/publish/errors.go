package publish

import (
	"strings"
	"time"
)

// APIError is an error that a cloud returned, for a request or for an asynchronous operation.
type APIError struct {
	// Action is what was being done, such as "register the image".
	Action string
	// Code and Message are the cloud's own.
	Code, Message string
	// Permission is the missing one, if that was the cause.
	Permission string
	// Status is the HTTP status, if there was one.
	Status int
	// RetryAfter is the delay that the cloud asked for, or 0.
	RetryAfter time.Duration
}

func (e *APIError) Error() string {
	text := e.Action + ": " + strings.TrimPrefix(e.Code+": "+e.Message, ": ")
	if e.Permission != "" {
		text += "\nthis needs the permission " + e.Permission
	}
	return text
}

// LeftoverError lists resources that could not be removed, and that may cost money.
type LeftoverError struct {
	// Err is the failure that led to the cleanup. It is nil if only the cleanup
	// failed, and the result that comes with this error is then valid.
	Err error
	// Left has a line for each resource, with the reason why it is still there.
	Left []string
}

func (e *LeftoverError) Error() string {
	text := "left behind, and perhaps billed until you remove it:\n  " + strings.Join(e.Left, "\n  ")
	if e.Err != nil {
		return e.Err.Error() + "\n" + text
	}
	return text
}

func (e *LeftoverError) Unwrap() error { return e.Err }
