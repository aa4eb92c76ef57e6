package client

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/retry"
)

// connectAttempts limits the attempts at an endpoint that may be wrong.
const connectAttempts = 4

var (
	retryableStatuses = []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
	retryableCodes = []string{
		"RetryableError", "InternalExecutionError", "InternalOperationError", "InternalServerError", "Md5Mismatch",
		// Another operation is running, or has not propagated yet.
		"AnotherOperationInProgress", "Conflict", "NicReservedForAnotherVm", "ReferencedResourceNotProvisioned",
		// There is no capacity at the moment.
		"AllocationFailed", "ZonalAllocationFailed", "OverconstrainedAllocationRequest", "OverconstrainedZonalAllocationRequest",
	}
	// notFoundCodes leave out those of a wrong resource group or endpoint, which also have the status 404.
	notFoundCodes = []string{"ResourceNotFound", "NotFound", "ParentResourceNotFound", "BlobNotFound"}

	// A LinkedAuthorizationFailed names the action that was allowed, and then the one that was not.
	deniedAction = regexp.MustCompile(`does not have (?:authorization|permission) to perform action(?:\(s\))? '([^']+)'`)
	blobVerbs    = map[string]string{http.MethodPut: "write", http.MethodDelete: "delete"}
)

// convertError replaces an SDK error, which prints the whole exchange, with one that names the action.
// A response from Azure becomes a *publish.APIError, with the status 200 if it is the result of an operation.
func convertError(action string, err error) error {
	if err == nil {
		return nil
	}
	if denied, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && denied.RawResponse != nil {
		return newAPIError("sign in", denied.RawResponse)
	}
	if response, ok := errors.AsType[*azcore.ResponseError](err); ok {
		e := newAPIError(action, response.RawResponse)
		e.Code = cmp.Or(response.ErrorCode, e.Code)
		return e
	}
	return fmt.Errorf("%s: %w", action, err)
}

func newAPIError(action string, resp *http.Response) *publish.APIError {
	payload, _ := runtime.Payload(resp)
	body := parseErrorBody(payload)
	message := body.Message
	for _, detail := range body.Details {
		message += " " + detail.Message
	}
	if message == "" && resp.Request != nil {
		message = resp.Request.URL.Host + " gave no reason"
	}
	e := &publish.APIError{
		Action: action, Code: cmp.Or(body.Code, resp.Status), Message: strings.Join(strings.Fields(message), " "),
		Status: resp.StatusCode, RetryAfter: retry.After(resp.Header),
	}
	if match := deniedAction.FindStringSubmatch(message); match != nil {
		e.Permission = match[1]
	}
	// Storage does not say which permission is missing.
	if body.Code == "AuthorizationPermissionMismatch" && resp.Request != nil {
		e.Permission = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/" + cmp.Or(blobVerbs[resp.Request.Method], "read")
	}
	return e
}

type errorBody struct {
	Code    string      `json:"code" xml:"Code"`
	Message string      `json:"message" xml:"Message"`
	Details []errorBody `json:"details"`
}

// parseErrorBody reads the JSON of Resource Manager or Entra ID, or the XML of Storage.
func parseErrorBody(payload []byte) errorBody {
	var manager struct{ Error errorBody }
	if json.Unmarshal(payload, &manager) == nil {
		return manager.Error
	}
	var entra struct {
		Error       string
		Description string `json:"error_description"`
	}
	if json.Unmarshal(payload, &entra) == nil {
		return errorBody{Code: entra.Error, Message: entra.Description}
	}
	var storage errorBody
	_ = xml.Unmarshal(payload, &storage)
	return storage
}

func isNotFound(err error) bool {
	reply := job.APIError(err)
	return reply.Status == http.StatusNotFound && slices.Contains(notFoundCodes, reply.Code)
}

func IgnoreNotFound(err error) error {
	if isNotFound(err) {
		return nil
	}
	return err
}

// newRetryable returns the function that classifies the errors of one request.
func newRetryable() func(error) bool {
	connectFailures := 0
	return func(err error) bool {
		network, isNetwork := errors.AsType[*transportError](err)
		// azidentity keeps only the text of a transport's error.
		_, isSignIn := errors.AsType[*azidentity.AuthenticationFailedError](err)
		if isSignIn || isNetwork && network.neverConnected {
			connectFailures++
			return connectFailures < connectAttempts
		}
		reply := job.APIError(err)
		return isNetwork || slices.Contains(retryableStatuses, reply.Status) || slices.Contains(retryableCodes, reply.Code)
	}
}

// IsAmbiguous reports whether a request that failed with an SDK error may have taken effect.
func IsAmbiguous(err error) bool {
	if network, ok := errors.AsType[*transportError](err); ok {
		return !network.neverConnected
	}
	return job.APIError(convertError("", err)).Status >= http.StatusInternalServerError
}
