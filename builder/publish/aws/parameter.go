package aws

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	// imageDataType is that of a parameter which holds an AMI's ID.
	imageDataType = "aws:ec2:image"
	// parameterAlias starts a launch template's reference to a parameter.
	parameterAlias = "resolve:ssm:"
	// validationPolls take over five minutes by default. SSM may need a few to validate an AMI, and does not tell the caller if that fails.
	validationPolls = 30
)

func defaultParameter(family string) string {
	return "/nodebake/" + notInParameter.ReplaceAllString(family, "-") + "/latest"
}

func validateParameter(name string) error {
	if reservedParameter.MatchString(name) {
		return validate.Errorf("Parameter", `the parameter %s starts with "aws" or "ssm", which AWS reserves`, name)
	}
	return parameterRule.Optional("Parameter", "parameter", name)
}

// parameter takes a name or an ARN, which may end in a version or a label. It returns nil if there is none.
func (r *region) parameter(ctx context.Context, name string) (*ssmtypes.Parameter, error) {
	q := &request{action: "read the parameter " + name, ssm: true}
	out, err := call(ctx, r, q, r.ssm.GetParameter, &ssm.GetParameterInput{Name: &name})
	return value(out).Parameter, ignore(err, "ParameterNotFound", "ParameterVersionNotFound")
}

// imageParameters returns the names of all the parameters that hold an AMI's ID, whoever wrote them.
func (r *region) imageParameters(ctx context.Context) ([]string, error) {
	in := &ssm.DescribeParametersInput{
		ParameterFilters: []ssmtypes.ParameterStringFilter{{Key: new("DataType"), Option: new("Equals"), Values: []string{imageDataType}}},
		MaxResults:       new(int32(50)),
	}
	return allPages(func(token *string) (names []string, next *string, err error) {
		in.NextToken = token
		out, err := call(ctx, r, &request{action: "look for parameters", ssm: true}, r.ssm.DescribeParameters, in)
		for _, p := range value(out).Parameters {
			names = append(names, value(p.Name))
		}
		return names, value(out).NextToken, err
	})
}

// setParameter points a parameter at an AMI, and waits until it resolves to that. SSM
// validates the AMI after it has responded, and keeps the old value if that fails. It validates
// by calling DescribeImages as the caller, which returns a deprecated AMI to its owner.
func (r *region) setParameter(ctx context.Context, name, imageID string) error {
	q := &request{action: "write the parameter " + name, ssm: true}
	_, err := call(ctx, r, q, r.ssm.PutParameter, &ssm.PutParameterInput{
		Name: &name, Value: &imageID, Type: ssmtypes.ParameterTypeString, DataType: new(imageDataType), Overwrite: new(true),
	})
	if err != nil {
		return err
	}
	polls := 0
	return r.Wait(ctx, "the parameter "+name, time.Hour, func() (bool, error) {
		p, err := r.parameter(ctx, name)
		if err != nil || value(value(p).Value) == imageID {
			return err == nil, err
		}
		polls++
		if polls == validationPolls {
			return false, fmt.Errorf("the parameter %s in %s does not resolve to %s: "+
				"SSM has not validated the AMI, or someone else has written it since", name, r.name, imageID)
		}
		return false, nil
	})
}
