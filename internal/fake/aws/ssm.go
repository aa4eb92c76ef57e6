package aws

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	ssmTarget = "AmazonSSM."
	// ImageDataType is that of a parameter which holds an AMI's ID.
	ImageDataType = "aws:ec2:image"
)

// Parameter is one in Systems Manager's Parameter Store.
type Parameter struct {
	Region, Name, DataType string
	// Values has each version, from the first. It is empty while the first is being validated.
	Values []string
	// pending is an AMI's ID that is validated once the parameter has been read.
	pending string
	// busyFor is how many more requests find the validation in progress.
	busyFor int
}

// Value is what the parameter resolves to, or "" if there is none.
func (p *Parameter) Value() string {
	if p == nil || len(p.Values) == 0 {
		return ""
	}
	return p.Values[len(p.Values)-1]
}

// Parameter returns the one with a name, or nil.
func (c *Cloud) Parameter(region, name string) *Parameter {
	if i := slices.IndexFunc(c.Parameters, func(p *Parameter) bool { return p.Region == region && p.Name == name }); i >= 0 {
		return c.Parameters[i]
	}
	return nil
}

// AddParameter makes a parameter of ImageDataType with a version for each value.
func (c *Cloud) AddParameter(region, name string, values ...string) *Parameter {
	p := &Parameter{Region: region, Name: name, DataType: ImageDataType, Values: values}
	c.Parameters = append(c.Parameters, p)
	return p
}

// validate drops, without a word, a value that is not an available AMI.
func (c *Cloud) validate(p *Parameter) {
	if p.busyFor > 0 {
		p.busyFor--
		return
	}
	if slices.ContainsFunc(c.Images, func(i *Image) bool { return i.ID == p.pending && i.Region == p.Region && i.State == "available" }) {
		p.Values = append(p.Values, p.pending)
	}
	p.pending = ""
}

func (c *Cloud) serveSSM(q *request) (any, error) {
	switch q.action {
	case "PutParameter":
		return c.putParameter(q)
	case "GetParameter":
		return c.getParameter(q)
	case "DescribeParameters":
		return c.describeParameters(q)
	}
	return nil, badRequest("UnknownOperationException", "The fake has no %s", q.action)
}

var (
	parameterName = regexp.MustCompile(`^([\w.-]+|(/[\w.-]+){1,15})$`)
	reservedName  = regexp.MustCompile(`(?i)^/?(aws|ssm)`)
)

func (c *Cloud) putParameter(q *request) (any, error) {
	var in struct {
		Name, Value, Type, DataType string
		Overwrite                   bool
	}
	if err := cmp.Or(q.decode(&in), c.need(q, "ec2:DescribeImages")); err != nil {
		return nil, err
	}
	p := c.Parameter(q.region, in.Name)
	switch {
	case !parameterName.MatchString(in.Name) || reservedName.MatchString(in.Name):
		return nil, q.invalid("The parameter name %q is not valid", in.Name)
	case in.Type != "String" || in.DataType != ImageDataType:
		return nil, q.invalid("The fake only writes strings of the data type %s", ImageDataType)
	case p.Value() != "" && !in.Overwrite:
		return nil, badRequest("ParameterAlreadyExists", "The parameter already exists.")
	case p == nil:
		p = c.AddParameter(q.region, in.Name)
	case p.busyFor > 0:
		c.validate(p)
		return nil, badRequest("TooManyUpdates", "There are concurrent updates for a resource that supports one update at a time.")
	}
	p.DataType, p.pending, p.busyFor = in.DataType, in.Value, c.ValidationLag
	return struct{ Version int }{len(p.Values) + 1}, nil
}

func (c *Cloud) getParameter(q *request) (any, error) {
	var in struct{ Name string }
	if err := q.decode(&in); err != nil {
		return nil, err
	}
	name, selector, _ := strings.Cut(strings.TrimPrefix(in.Name, "arn:aws:ssm:"+q.region+":"+Account+":parameter"), ":")
	if !parameterName.MatchString(name) {
		return nil, q.invalid("The parameter name %q is not valid", name)
	}
	p := c.Parameter(q.region, name)
	if p != nil {
		defer c.validate(p)
	}
	if p.Value() == "" {
		return nil, badRequest("ParameterNotFound", "")
	}
	version, _ := strconv.Atoi(cmp.Or(selector, strconv.Itoa(len(p.Values))))
	if version < 1 || version > len(p.Values) {
		return nil, badRequest("ParameterVersionNotFound", "Systems Manager could not find version %s of %s.", selector, name)
	}
	type parameter struct{ Name, Value, DataType string }
	return struct{ Parameter parameter }{parameter{name, p.Values[version-1], p.DataType}}, nil
}

func (c *Cloud) describeParameters(q *request) (any, error) {
	var in struct {
		ParameterFilters []struct {
			Key, Option string
			Values      []string
		}
		MaxResults int
		NextToken  string
	}
	if err := q.decode(&in); err != nil {
		return nil, err
	}
	filters := in.ParameterFilters
	if in.MaxResults < 1 || in.MaxResults > 50 || len(filters) != 1 || filters[0].Key != "DataType" || filters[0].Option != "Equals" {
		return nil, q.invalid("MaxResults must be from 1 to 50, and the fake only filters by DataType")
	}
	type item struct{ Name, DataType string }
	items, next, err := page(c, q, in.NextToken, func() (items []item, _ error) {
		for _, p := range c.Parameters {
			if p.Region == q.region && p.Value() != "" && slices.Contains(filters[0].Values, p.DataType) {
				items = append(items, item{p.Name, p.DataType})
			}
		}
		return items, nil
	})
	return struct {
		Parameters []item
		NextToken  string `json:",omitempty"`
	}{items, next}, err
}
