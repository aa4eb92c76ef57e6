package client

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/retry"
)

// The error codes that several requests expect.
const (
	ImageNotFound    = "InvalidAMIID.NotFound"
	ImageUnavailable = "InvalidAMIID.Unavailable"
	DuplicateName    = "InvalidAMIName.Duplicate"
	SnapshotNotFound = "InvalidSnapshot.NotFound"
	snapshotInUse    = "InvalidSnapshot.InUse"
	InstanceNotFound = "InvalidInstanceID.NotFound"
	VolumeNotFound   = "InvalidVolume.NotFound"
	VolumeInUse      = "VolumeInUse"
	Unauthorized     = "UnauthorizedOperation"
	// EBSNotFound is what the EBS direct APIs may say of a snapshot that was just started.
	EBSNotFound = "ResourceNotFoundException"
)

var (
	// busyCodes mean that AWS did nothing, and may succeed later. EBS throttles with status 400.
	busyCodes = []string{
		"Throttling", "ThrottlingException", "RequestThrottled", "RequestThrottledException", "RequestLimitExceeded",
		"ConcurrentLimitExceededException", "RequestTimeout", "RequestTimeoutException", "InsufficientInstanceCapacity",
		"InsufficientHostCapacity", "InsufficientVolumeCapacity", "InsufficientCapacity", "UnfulfillableCapacity", "TooManyUpdates",
	}
	// expiredCodes can follow a request that was signed just in time: the SDK uses a credential_process's keys until they expire.
	expiredCodes = []string{"ExpiredToken", "ExpiredTokenException", "RequestExpired"}

	deniedPermission = regexp.MustCompile(`not authorized to perform:? (\w+:\w+)`)
)

// convertError adds the action to an SDK error, and turns a response from AWS into a *publish.APIError with a Code.
func convertError(action string, err error) error {
	if err == nil {
		return nil
	}
	reply, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return fmt.Errorf("%s: %w", action, err)
	}
	e := &publish.APIError{Action: action, Code: reply.ErrorCode(), Message: reply.ErrorMessage()}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		e.Status, e.RetryAfter = response.HTTPStatusCode(), retry.After(response.Response.Header)
	}
	if e.Code == "" || e.Code == "UnknownError" {
		e.Code, e.Message = "HTTP "+strconv.Itoa(e.Status), "the response is not in AWS's format; check the endpoint and any proxy"
	}
	if e.Code == Unauthorized || strings.HasPrefix(e.Code, "AccessDenied") {
		e.Permission = missingPermission(e.Message, err)
	}
	return e
}

func missingPermission(message string, err error) string {
	// A call can need more than its own permission, such as iam:PassRole.
	if match := deniedPermission.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	if op, ok := errors.AsType[*smithy.OperationError](err); ok {
		return strings.ToLower(op.ServiceID) + ":" + op.OperationName
	}
	return ""
}

func isBusy(reply publish.APIError) bool {
	if reply.Code == "ValidationException" {
		return strings.Contains(reply.Message, "Failed to read block data")
	}
	return slices.Contains(busyCodes, reply.Code) ||
		reply.Status == http.StatusTooManyRequests || reply.Status == http.StatusRequestTimeout
}

// isAmbiguous reports whether a request that failed with err may have taken effect.
func isAmbiguous(err error) bool {
	if err == nil {
		return false
	}
	if reply := job.APIError(err); reply.Code != "" {
		return reply.Status >= 500 && !isBusy(reply)
	}
	network, ok := errors.AsType[*net.OpError](err)
	return !ok || network.Op != "dial"
}

// HasCode reports whether err is an error from AWS with one of the codes.
func HasCode(err error, codes ...string) bool { return slices.Contains(codes, job.APIError(err).Code) }

// Ignore returns err, unless it has one of the codes.
func Ignore(err error, codes ...string) error {
	if HasCode(err, codes...) {
		return nil
	}
	return err
}
