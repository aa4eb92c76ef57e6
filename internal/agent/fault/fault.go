// Package fault describes why the agent failed: an exit code, a cause and what to try.
package fault

import (
	"errors"
	"fmt"
)

// Code is an exit code. Those that Azure's node provisioning scripts also use keep their meaning.
type Code int

// The agent's exit codes; docs/reference/agent.md lists them too.
const (
	Other             Code = 1
	Usage             Code = 2
	Unit              Code = 4
	ControlPlane      Code = 30
	Kubelet           Code = 34
	Module            Code = 49
	NoNetwork         Code = 50
	ServerUnreachable Code = 51
	ServerName        Code = 52
	BadConfig         Code = 160
	ConfigUnreadable  Code = 161
	Platform          Code = 162
	VersionNotBaked   Code = 163
	WrongCA           Code = 164
	TokenRefused      Code = 165
	NotRegistered     Code = 166
	Mount             Code = 167
	Unconfigured      Code = 168
	Metadata          Code = 169
	Storage           Code = 170
	Hook              Code = 171
	Command           Code = 172
	ClusterExists     Code = 173
	FeatureNotBaked   Code = 174
	Account           Code = 175
	Bundle            Code = 176
	Unfit             Code = 177
	Install           Code = 178
	Drift             Code = 179
	NoManifest        Code = 186
)

// Error is an error with an exit code.
type Error struct {
	Code Code
	Err  error
	// Hint says what to try.
	Hint string
	// Retryable marks a transient error, after which the step is retried.
	Retryable bool
}

// New returns an error that is not retried.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

// Retryable returns an error that is retried.
func Retryable(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...), Retryable: true}
}

// WithHint sets the hint and returns e.
func (e *Error) WithHint(hint string) *Error {
	e.Hint = hint
	return e
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// From returns any error as an *Error. It keeps the text that was wrapped around one.
func From(err error) *Error {
	if f, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: f.Code, Err: err, Hint: f.Hint, Retryable: f.Retryable}
	}
	return &Error{Code: Other, Err: err}
}
