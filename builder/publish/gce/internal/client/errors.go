package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/auth"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/retry"
)

var (
	// ErrProtocol is for a response that makes no sense, and is not retried.
	ErrProtocol = errors.New("the response is not one that Google's service gives")
	// ErrChanged is for a request that was not sent, because it is no longer safe.
	ErrChanged = errors.New("something has changed since this run began")
	// ErrPartialList is for a list that lacks a zone or region.
	ErrPartialList = errors.New("GCE's list is incomplete")

	// retryableReasons come with a status that is otherwise permanent: Compute Engine throttles with 403.
	retryableReasons        = []string{"rateLimitExceeded", "userRateLimitExceeded", "resourceNotReady"}
	retryableOperationCodes = []string{
		"RESOURCE_OPERATION_RATE_EXCEEDED", "RATE_LIMIT_EXCEEDED", "RESOURCE_NOT_READY", "INTERNAL_ERROR", "SERVICE_UNAVAILABLE",
	}

	deniedPermission = regexp.MustCompile(`Required '([\w.]+)' permission|Permission '([\w.]+)' denied|does not have (\w+\.[\w.]+) access`)
)

// convertError adds the action to an SDK error, and turns a response from Google into a *publish.APIError.
func convertError(action string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*googleapi.Error](err); ok {
		code := strconv.Itoa(e.Code)
		if len(e.Errors) > 0 {
			code = cmp.Or(e.Errors[0].Reason, code)
		}
		// A body that is not Google's is left out: a proxy's page may quote an upload's secret URL.
		return newAPIError(action, e.Code, e.Header, code, cmp.Or(e.Message, http.StatusText(e.Code)))
	}
	if e, ok := errors.AsType[*auth.Error](err); ok && e.Response != nil {
		// RFC 6749, section 5.2.
		var reply struct {
			Code    string `json:"error"`
			Message string `json:"error_description"`
		}
		if json.Unmarshal(e.Body, &reply) != nil {
			reply.Message = fmt.Sprintf("%.500s", e.Body)
		}
		return newAPIError(action, e.Response.StatusCode, e.Response.Header, cmp.Or(reply.Code, e.Response.Status), reply.Message)
	}
	return fmt.Errorf("%s: %w", action, err)
}

// operationError returns the error of an operation that is done, if it has failed.
func operationError(action string, op *compute.Operation) error {
	if op.Error == nil {
		return nil
	}
	var code string
	var messages []string
	for _, e := range op.Error.Errors {
		code = cmp.Or(code, e.Code)
		messages = append(messages, e.Message)
	}
	return newAPIError(action, int(op.HttpErrorStatusCode), nil, code, cmp.Or(strings.Join(messages, "; "), op.HttpErrorMessage))
}

func newAPIError(action string, status int, header http.Header, code, message string) error {
	e := &publish.APIError{Action: action, Code: code, Message: message, Status: status, RetryAfter: retry.After(header)}
	if match := deniedPermission.FindStringSubmatch(message); match != nil {
		e.Permission = cmp.Or(match[1:]...)
	}
	// Two errors do not use IAM's names.
	if e.Permission == "read" {
		e.Permission = "storage.objects.get"
	} else if code == "SERVICE_ACCOUNT_ACCESS_DENIED" {
		e.Permission = "iam.serviceAccounts.actAs"
	}
	return e
}

// Status returns the HTTP status of an error from Google, and 0 for any other error.
func Status(err error) int { return job.APIError(err).Status }

func IgnoreNotFound(err error) error {
	if Status(err) == http.StatusNotFound {
		return nil
	}
	return err
}

func isRetryableResponse(err error) bool {
	reply := job.APIError(err)
	return reply.Status == http.StatusRequestTimeout || reply.Status == http.StatusTooManyRequests ||
		reply.Status >= 500 && reply.Status != http.StatusNotImplemented || slices.Contains(retryableReasons, reply.Code)
}

func isRetryableOperation(err error) bool {
	code := job.APIError(err).Code
	return strings.Contains(code, "RESOURCE_POOL_EXHAUSTED") || slices.Contains(retryableOperationCodes, code)
}

// WasRejected reports whether an SDK error is a 4xx response, after which the request has had no effect.
func WasRejected(err error) bool { return Status(convertError("", err))/100 == 4 }

func IsDialError(err error) bool {
	e, ok := errors.AsType[*net.OpError](err)
	return ok && (e.Op == "dial" || e.Op == "proxyconnect")
}

func isUnreachable(err error) bool {
	return IsDialError(err) || errors.Is(err, context.DeadlineExceeded)
}

// isConnectionError distinguishes a broken connection from a server of the wrong kind, and from unreadable credentials.
func isConnectionError(err error, to Service) bool {
	wrongTLS := errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) ||
		errors.Is(err, http.ErrSchemeMismatch)
	wrongBody := errors.As(err, new(*json.SyntaxError)) || errors.As(err, new(*json.UnmarshalTypeError)) || errors.Is(err, ErrProtocol)
	if wrongTLS || wrongBody || errors.Is(err, ErrChanged) || errors.Is(err, ErrPartialList) {
		return false
	}
	if to != tokenService {
		return true
	}
	return errors.As(err, new(*url.Error)) || errors.As(err, new(*net.OpError)) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded)
}
