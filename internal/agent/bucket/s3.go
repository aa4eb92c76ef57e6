package bucket

import (
	"context"
	"net/http"
	"time"

	"github.com/nodebake/nodebake/internal/agent/awsapi"
	"github.com/nodebake/nodebake/internal/agent/transport"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// hostLabel matches the buckets that S3's certificates cover as a part of the host name.
var hostLabel = lazyregexp.New(`^[a-z0-9-]{3,63}$`)

// s3Request is a request for one object, in any region.
type s3Request struct {
	*reader
	creds awsapi.Credentials
	// dualStack chooses the endpoints that also have IPv6 addresses.
	dualStack bool
}

// readS3 asks in the instance's region first, and then in the one that S3 names.
func (r *reader) readS3(ctx context.Context) ([]byte, error) {
	if r.platform.AWSCredentials == nil {
		return nil, r.otherPlatform("AWS")
	}
	instance, err := r.platform.InstanceMetadata(ctx)
	if err != nil {
		return nil, r.noCredentials(err)
	}
	creds, err := r.platform.AWSCredentials(ctx)
	if err != nil {
		return nil, r.noCredentials(err)
	}
	s := s3Request{reader: r, creds: creds, dualStack: instance.LocalIPv4 == ""}
	resp, err := s.ask(ctx, http.MethodGet, instance.Region, r.key)
	if err != nil {
		return nil, err
	}
	if region := s.otherRegion(ctx, resp, instance.Region); region != "" {
		resp, err = s.ask(ctx, http.MethodGet, region, r.key)
		if err != nil {
			return nil, err
		}
	}
	if resp.Status != http.StatusOK {
		cause := awsapi.ParseError("s3:GetObject", resp, creds)
		return nil, r.refused(resp.Status, cause, cause.Retryable, "allow the instance's role s3:GetObject on the object, and kms:Decrypt "+
			"if it has a KMS key; to a role without s3:ListBucket, S3 answers the same for a missing object")
	}
	return resp.Body, nil
}

// otherRegion returns the bucket's region if a response says that it is not the one asked, and otherwise "".
// It accepts only a region of the same partition, and takes no host name from the response.
func (s s3Request) otherRegion(ctx context.Context, resp transport.Response, asked string) string {
	const header = "X-Amz-Bucket-Region"
	if resp.Status == http.StatusOK {
		return ""
	}
	region := resp.Header.Get(header)
	if region == "" && (resp.Status/100 == 3 || resp.Status == http.StatusBadRequest) {
		// HeadBucket has the header even when it is denied. If it fails, the first response is the one to report.
		head, _ := s.ask(ctx, http.MethodHead, asked, "")
		region = head.Header.Get(header)
	}
	if region == asked || !awsapi.IsRegion(region) || awsapi.Domain(region) != awsapi.Domain(asked) {
		return ""
	}
	return region
}

func (s s3Request) ask(ctx context.Context, method, region, key string) (transport.Response, error) {
	return s.send(ctx, method, s.bucketURL(region)+"/"+awsapi.EscapePath(key), func(req *http.Request) {
		awsapi.Sign(req, nil, s.creds, "s3", region, time.Now())
	})
}

func (s s3Request) bucketURL(region string) string {
	if endpoint := awsapi.EndpointFromEnvironment("s3"); endpoint != "" {
		return endpoint + "/" + s.bucket
	}
	service := "s3"
	if s.dualStack {
		service = "s3.dualstack"
	}
	if hostLabel.MatchString(s.bucket) {
		return awsapi.Endpoint(s.bucket+"."+service, region)
	}
	return awsapi.Endpoint(service, region) + "/" + s.bucket
}
