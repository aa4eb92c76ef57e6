package fetch

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// StatusError is an HTTP error response. For a missing file it matches fs.ErrNotExist.
type StatusError struct {
	Code int
	// RetryAfter is the delay that the server asked for.
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code)))
}

// Is implements errors.Is.
func (e *StatusError) Is(target error) bool {
	return target == fs.ErrNotExist && (e.Code == http.StatusNotFound || e.Code == http.StatusGone)
}

// MismatchError says that content does not have the digest that it should.
type MismatchError struct{ Algorithm, Want, Got string }

func (e *MismatchError) Error() string {
	return fmt.Sprintf("wrong %s digest: wanted %s, got %s", e.Algorithm, e.Want, e.Got)
}

// localError is an error writing to the cache, which neither a retry nor another source would fix.
type localError struct{ error }

func (e localError) Error() string { return "write to the cache: " + e.error.Error() }
func (e localError) Unwrap() error { return e.error }

// failures holds an error for each source that was tried.
type failures []error

func (f failures) Unwrap() []error { return f }

func (f failures) Error() string {
	if len(f) == 1 {
		return f[0].Error()
	}
	var b strings.Builder
	b.WriteString("no source has it:")
	for _, err := range f {
		b.WriteString("\n  " + err.Error())
	}
	return b.String()
}

// label returns u without the parts that may be secret.
func label(u *url.URL) string { return safeurl.Label(u.String()) }
