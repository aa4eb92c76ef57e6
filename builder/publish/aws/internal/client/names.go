package client

import "github.com/nodebake/nodebake/builder/publish/internal/validate"

// CloudName is the Cloud field of every result.
const CloudName = "aws"

// IDSuffix is the pattern of a resource's ID after its kind.
const IDSuffix = `-[0-9a-f]{8,17}`

var (
	RegionRule = validate.NewRule(`[a-z]{2,}(-[a-z]+)+-\d+`, "a name such as eu-west-1")
	AMIRule    = validate.NewRule(`ami`+IDSuffix, "the ID of an AMI")
)
