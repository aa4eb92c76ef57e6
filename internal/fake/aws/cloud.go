// Package aws is a strict fake of the EBS direct APIs, and of the parts of EC2 and Systems Manager that nodebake uses.
// One handler serves all three in every region, which it reads from a request's signature.
package aws

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/fake/audit"
)

// The account, and the only credentials that are accepted.
const (
	Account   = "123456789012"
	AccessKey = "AKIDNODEBAKETEST"
	SecretKey = "not-a-secret"
)

// Cloud is one account. Set its fields, and those of its resources, only between requests.
type Cloud struct {
	audit.Log
	// Lag is how many requests fail to see a new resource.
	Lag int
	// ValidationLag is how many requests about a parameter find that SSM is still validating its new value.
	ValidationLag int
	// EncryptByDefault lists the regions in which the account has that setting on.
	EncryptByDefault []string
	// DefaultKeys has, by region, the ARN of the account's own key that takes the place of aws/ebs.
	DefaultKeys map[string]string
	// Regions are enabled, and so is any that has an AMI. In ClosedRegions a policy denies every request.
	Regions, ClosedRegions []string
	// Skew is how far its clock is ahead.
	Skew time.Duration
	// DeprecatesPending lets a pending AMI be deprecated. AWS does not say whether it does.
	DeprecatesPending bool
	// Unpaged answers a request that asks for no pages with the whole list, as AWS does. By default that is an error.
	Unpaged bool

	Snapshots  []*Snapshot
	Images     []*Image
	Instances  []*Instance
	Volumes    []*Volume
	Addresses  []*Address
	Templates  []*Template
	Parameters []*Parameter

	mu     sync.Mutex
	serial int
	tokens map[string]replay
	// pages has the rest of each list, by its token.
	pages map[string]any
	// pool holds each distinct block once, at the offset that offsets gives for its checksum.
	pool    *os.File
	offsets map[checksum]int64
}

// New returns an account that has only the subnets, the group and the profile that this package names.
func New(t testing.TB) *Cloud {
	t.Helper()
	pool, err := os.Create(filepath.Join(t.TempDir(), "blocks"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pool.Close() })
	return &Cloud{tokens: map[string]replay{}, pages: map[string]any{}, pool: pool, offsets: map[checksum]int64{}}
}

// Env is an environment in which the SDK finds the fake's credentials, and reads no file of the user's.
func Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_WEB_IDENTITY_TOKEN_FILE=",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Metadata is what all resources have.
type Metadata struct {
	ID, Region, State string
	Tags              map[string]string

	serial int
	// hidden counts the requests that will not see it yet.
	hidden int
	// next is the state that it takes once it has been described in the present one.
	next string
}

func (c *Cloud) newMetadata(kind, region, state, next string, tags map[string]string) Metadata {
	c.serial++
	if tags == nil {
		tags = map[string]string{}
	}
	return Metadata{ID: fmt.Sprintf("%s-%017x", kind, c.serial), Region: region, State: state, Tags: tags, serial: c.serial, hidden: c.Lag, next: next}
}

func (t *Metadata) metadata() *Metadata { return t }

func (t *Metadata) visible() bool {
	t.hidden--
	return t.hidden < 0
}

func (t *Metadata) advance() {
	if t.next != "" {
		t.State, t.next = t.next, ""
	}
}

type resource interface{ metadata() *Metadata }

// notFoundCodes has the start of EC2's error code for each kind of ID.
var notFoundCodes = map[string]string{
	"ami": "InvalidAMIID", "snap": "InvalidSnapshot", "i": "InvalidInstanceID", "vol": "InvalidVolume",
	"eipalloc": "InvalidAllocationID", "subnet": "InvalidSubnetID", "sg": "InvalidGroup", "lt": "InvalidLaunchTemplateId", "eni": "InvalidNetworkInterfaceID",
}

func notFound(id string) error {
	kind, _, _ := strings.Cut(id, "-")
	code := notFoundCodes[kind]
	if code == "" {
		return badRequest("InvalidID", "The ID '%s' is not valid", id)
	}
	return badRequest(code+".NotFound", "The ID '%s' does not exist", id)
}

func find[T resource](all []T, region, id string) (none T, err error) {
	for _, r := range all {
		if t := r.metadata(); t.ID == id && t.Region == region && t.visible() {
			return r, nil
		}
	}
	return none, notFound(id)
}

func without[T comparable](all []T, gone T) []T {
	return slices.DeleteFunc(all, func(r T) bool { return r == gone })
}

func (c *Cloud) need(q *request, permission string) error {
	if c.Allow(permission) && !slices.Contains(c.ClosedRegions, q.region) {
		return nil
	}
	message := fmt.Sprintf("User: arn:aws:iam::%s:user/ci is not authorized to perform: %s "+
		"because no identity-based policy allows the action", Account, permission)
	switch q.service {
	case "ebs":
		return &apiError{http.StatusForbidden, "AccessDeniedException", message}
	case "ssm":
		return &apiError{http.StatusBadRequest, "AccessDeniedException", message}
	}
	return &apiError{http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation. " + message}
}

// Settle ends all that is under way, as time would. A snapshot that nobody has completed fails.
func (c *Cloud) Settle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range slices.Concat(metadataOf(c.Snapshots), metadataOf(c.Images), metadataOf(c.Instances), metadataOf(c.Volumes)) {
		t.hidden = 0
		t.advance()
	}
	for _, s := range c.Snapshots {
		if s.State == "pending" {
			s.State = "error"
		}
	}
	for _, p := range c.Parameters {
		c.validate(p)
	}
}

// Billable lists, in order, the IDs of all that requests have made and that still costs money.
func (c *Cloud) Billable() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := slices.Concat(ids(c.Snapshots), ids(c.Images), ids(c.Instances), ids(c.Volumes))
	slices.Sort(all)
	return all
}

func ids[T resource](all []T) (ids []string) {
	for _, r := range all {
		if t := r.metadata(); t.State != "terminated" {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// replay is the outcome of a request that had an idempotency token.
type replay struct {
	parameters string
	reply      any
}

// once carries a request out unless its token has been seen. As on AWS, a
// repeat gets the first reply even if the resource has been removed since.
func (c *Cloud) once(q *request, token string, do func() (any, error)) (any, error) {
	if token == "" || len(token) > 64 {
		return nil, q.invalid("ClientToken needs 1 to 64 characters")
	}
	key := q.region + q.action + token
	if earlier, ok := c.tokens[key]; ok && earlier.parameters != string(q.body) {
		return nil, badRequest("IdempotentParameterMismatch", "The client token was used with other parameters")
	} else if ok {
		return earlier.reply, nil
	}
	reply, err := do()
	if err == nil {
		c.tokens[key] = replay{string(q.body), reply}
	}
	return reply, err
}
