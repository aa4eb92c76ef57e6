package aws

import (
	"cmp"
	"slices"
)

// ManagedKey is the ARN of a region's key aws/ebs. As on AWS, nothing in it says who manages the key.
func ManagedKey(region string) string {
	return "arn:aws:kms:" + region + ":" + Account + ":key/5d1c7a0e-3b52-4f68-9a47-c0e8d2b6f913"
}

func (c *Cloud) defaultKey(region string) string {
	return cmp.Or(c.DefaultKeys[region], ManagedKey(region))
}

func (c *Cloud) encryptsByDefault(region string) bool {
	return slices.Contains(c.EncryptByDefault, region)
}

func (c *Cloud) getEncryptionByDefault(q *request) (any, error) {
	return struct {
		On bool `xml:"ebsEncryptionByDefault"`
	}{c.encryptsByDefault(q.region)}, nil
}

// getDefaultKey names AWS's key by its alias, and any other by its ARN.
func (c *Cloud) getDefaultKey(q *request) (any, error) {
	return struct {
		Key string `xml:"kmsKeyId"`
	}{cmp.Or(c.DefaultKeys[q.region], "alias/aws/ebs")}, nil
}
