package family

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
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

const parameterCharacters = `A-Za-z0-9_.-`

var (
	// NameRule is what a family can be called, since its name is part of its parameter's.
	NameRule      = validate.NewRule(`[`+parameterCharacters+`]{1,128}`, "up to 128 letters, digits and _.-")
	parameterRule = validate.NewRule(`[`+parameterCharacters+`]+|(/[`+parameterCharacters+`]+){1,15}`,
		"a name such as /images/worker, of letters, digits and _.- in up to 15 levels")
	notInParameter    = regexp.MustCompile(`[^` + parameterCharacters + `]`)
	reservedParameter = regexp.MustCompile(`(?i)^/?(aws|ssm)`)
)

func defaultParameter(family string) string {
	return "/nodebake/" + notInParameter.ReplaceAllString(family, "-") + "/latest"
}

// ValidateParameter checks the name of a parameter, which may be empty.
func ValidateParameter(name string) error {
	if reservedParameter.MatchString(name) {
		return validate.Errorf("Parameter", `the parameter %s starts with "aws" or "ssm", which AWS reserves`, name)
	}
	return parameterRule.Optional("Parameter", "parameter", name)
}

// parameter takes a name or an ARN, which may end in a version or a label. It returns nil if there is none.
func (r *region) parameter(ctx context.Context, name string) (*ssmtypes.Parameter, error) {
	q := &client.Request{Action: "read the parameter " + name, SSM: true}
	out, err := client.Call(ctx, r.Region, q, r.SSM.GetParameter, &ssm.GetParameterInput{Name: &name})
	return value(out).Parameter, client.Ignore(err, "ParameterNotFound", "ParameterVersionNotFound")
}

// imageParameters returns the names of all the parameters that hold an AMI's ID, whoever wrote them.
func (r *region) imageParameters(ctx context.Context) ([]string, error) {
	in := &ssm.DescribeParametersInput{
		ParameterFilters: []ssmtypes.ParameterStringFilter{{Key: new("DataType"), Option: new("Equals"), Values: []string{imageDataType}}},
		MaxResults:       new(int32(50)),
	}
	return client.AllPages(func(token *string) (names []string, next *string, err error) {
		in.NextToken = token
		out, err := client.Call(ctx, r.Region, &client.Request{Action: "look for parameters", SSM: true}, r.SSM.DescribeParameters, in)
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
	q := &client.Request{Action: "write the parameter " + name, SSM: true}
	_, err := client.Call(ctx, r.Region, q, r.SSM.PutParameter, &ssm.PutParameterInput{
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
				"SSM has not validated the AMI, or someone else has written it since", name, r.Name, imageID)
		}
		return false, nil
	})
}
