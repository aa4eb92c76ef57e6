package aws

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/nodebake/nodebake/internal/fake/faults"
)

type request struct {
	*http.Request
	service, region, action string
	body                    []byte
	form                    url.Values
}

type apiError struct {
	status        int
	code, message string
}

func (r *apiError) Error() string { return r.code + ": " + r.message }

func badRequest(code, format string, args ...any) error {
	return &apiError{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

func (q *request) invalid(format string, args ...any) error {
	if q.service != "ec2" {
		return badRequest("ValidationException", format, args...)
	}
	return badRequest("InvalidParameterValue", format, args...)
}

// decode refuses a field that the fake does not model.
func (q *request) decode(in any) error {
	decoder := json.NewDecoder(bytes.NewReader(q.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(in); err != nil {
		return q.invalid("%v", err)
	}
	return nil
}

func isEBS(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/snapshots") }

func serviceOf(r *http.Request) string {
	switch {
	case isEBS(r):
		return "ebs"
	case strings.HasPrefix(r.Header.Get("X-Amz-Target"), ssmTarget):
		return "ssm"
	}
	return "ec2"
}

func (e *apiError) write(w http.ResponseWriter, r *http.Request) {
	if serviceOf(r) != "ec2" {
		w.Header().Set("X-Amzn-Errortype", e.code)
		w.WriteHeader(e.status)
		_ = json.NewEncoder(w).Encode(struct{ Message string }{e.message})
		return
	}
	w.WriteHeader(e.status)
	_ = xml.NewEncoder(w).Encode(struct {
		XMLName xml.Name `xml:"Response"`
		Code    string   `xml:"Errors>Error>Code"`
		Message string   `xml:"Errors>Error>Message"`
	}{Code: e.code, Message: e.message})
}

// Refuse is the fault that answers with an error, in the form of the service that was asked.
func Refuse(status int, code, message string) faults.Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		(&apiError{status, code, message}).write(w, r)
	}
}

// Throttle is the fault with which each service slows a caller down.
func Throttle(w http.ResponseWriter, r *http.Request, next http.Handler) {
	switch serviceOf(r) {
	case "ebs":
		Refuse(http.StatusBadRequest, "RequestThrottledException", "Rate exceeded")(w, r, next)
	case "ssm":
		Refuse(http.StatusBadRequest, "ThrottlingException", "Rate exceeded")(w, r, next)
	default:
		Refuse(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")(w, r, next)
	}
}

// Form returns the parameters of a request to EC2, and leaves its body to be read again.
func Form(r *http.Request) url.Values {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	form, _ := url.ParseQuery(string(body))
	return form
}

// ebsActions has each action under its method and the number of segments in its path.
var ebsActions = map[string]string{
	"POST 1": "StartSnapshot", "POST 3": "CompleteSnapshot",
	"GET 3": "ListSnapshotBlocks", "GET 4": "GetSnapshotBlock", "PUT 4": "PutSnapshotBlock",
}

// Action names the call that a request makes.
func Action(r *http.Request) string {
	switch serviceOf(r) {
	case "ec2":
		return Form(r).Get("Action")
	case "ssm":
		return strings.TrimPrefix(r.Header.Get("X-Amz-Target"), ssmTarget)
	}
	return ebsActions[fmt.Sprint(r.Method, " ", strings.Count(r.URL.Path, "/"))]
}

// Is matches the requests for an action.
func Is(action string) func(*http.Request) bool {
	return func(r *http.Request) bool { return Action(r) == action }
}

var credential = regexp.MustCompile(`Credential=\w+/\d+/([\w-]+)/(\w+)/aws4_request, SignedHeaders=([^,]+),`)

// Region returns the region for which a request is signed.
func Region(r *http.Request) string {
	if scope := credential.FindStringSubmatch(r.Header.Get("Authorization")); scope != nil {
		return scope[1]
	}
	return ""
}

// authenticate signs the request again, and compares.
func (q *request) authenticate() error {
	denied := &apiError{http.StatusUnauthorized, "AuthFailure", "AWS was not able to validate the provided access credentials"}
	scope := credential.FindStringSubmatch(q.Header.Get("Authorization"))
	when, err := time.Parse("20060102T150405Z", q.Header.Get("X-Amz-Date"))
	if scope == nil || err != nil || scope[2] != serviceOf(q.Request) {
		return denied
	}
	q.region, q.service = scope[1], scope[2]
	again := &http.Request{Method: q.Method, URL: new(*q.URL), Host: q.Host, Header: http.Header{}, ContentLength: q.ContentLength}
	for name := range strings.SplitSeq(scope[3], ";") {
		if name != "host" && name != "content-length" {
			again.Header[http.CanonicalHeaderKey(name)] = q.Header.Values(name)
		}
	}
	payload := "UNSIGNED-PAYLOAD"
	if q.action != "PutSnapshotBlock" {
		payload = fmt.Sprintf("%x", sha256.Sum256(q.body))
	}
	err = v4.NewSigner().SignHTTP(q.Context(), aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey},
		again, payload, q.service, q.region, when)
	if err != nil || again.Header.Get("Authorization") != q.Header.Get("Authorization") {
		return denied
	}
	return nil
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	q := &request{Request: r, action: Action(r), body: make([]byte, max(r.ContentLength, 0))}
	if _, err := io.ReadFull(r.Body, q.body); err != nil {
		panic(http.ErrAbortHandler)
	}
	reply, err := c.serve(q)
	if err != nil {
		apiErr, _ := errors.AsType[*apiError](err)
		cmp.Or(apiErr, &apiError{http.StatusInternalServerError, "InternalError", err.Error()}).write(w, r)
		return
	}
	switch b, isBlock := reply.(block); {
	case isBlock:
		w.Header().Set("X-Amz-Checksum", b.sum.String())
		w.Header().Set("X-Amz-Checksum-Algorithm", "SHA256")
		_, _ = w.Write(b.data)
	case q.service != "ec2":
		_ = json.NewEncoder(w).Encode(reply)
	default:
		_ = xml.NewEncoder(w).EncodeElement(reply, xml.StartElement{Name: xml.Name{Local: q.action + "Response"}})
	}
}

func (c *Cloud) serve(q *request) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Record(q.action)
	if err := q.authenticate(); err != nil {
		return nil, err
	}
	if err := c.need(q, q.service+":"+q.action); err != nil {
		return nil, err
	}
	switch q.service {
	case "ebs":
		return c.serveEBS(q)
	case "ssm":
		return c.serveSSM(q)
	}
	return c.serveEC2(q)
}
