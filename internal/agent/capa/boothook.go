// Package capa gets the user data that Cluster API's AWS provider (CAPA) keeps in Secrets Manager or Parameter Store.
//
// The instance's own user data is then a boothook that would fetch it with the AWS CLI, and an
// include of the file that the boothook would write. The boothook is parsed, and never run.
package capa

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/awsapi"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/userdata"
)

// maxChunks is more than the 1 MiB that a Kubernetes Secret can hold takes in either store.
const maxChunks = 400

var (
	// secretName has the characters that either store allows in a name.
	secretName = lazyregexp.New(`^[\w/+=.@-]{1,500}$`)
	// endpointOption is what the provider adds for an endpoint that its controller was given.
	endpointOption = lazyregexp.New(`^--endpoint-url (https?://[^\s/?#@]+)/?$`)
)

// Secrets is where a boothook says that the user data is.
type Secrets struct {
	store          *store
	region, prefix string
	chunks         int
	// endpoint is "" for the region's own.
	endpoint string
}

// String names the secrets for a message.
func (s Secrets) String() string {
	names := s.name(0)
	if s.chunks > 1 {
		names += " to " + s.name(s.chunks-1)
	}
	return fmt.Sprintf("%s in %s (%s)", names, s.store.title, s.region)
}

func (s Secrets) name(chunk int) string { return s.prefix + s.store.separator + strconv.Itoa(chunk) }

// Parse reads a part of the kind userdata.SecretsBoothook. It needs no machine.
func Parse(boothook []byte) (Secrets, error) {
	script := string(boothook)
	used := slices.DeleteFunc(slices.Clone(stores), func(s *store) bool { return !userdata.ScriptHasCommand(script, "aws", s.service) })
	if len(used) != 1 {
		return Secrets{}, errors.New(`want a boothook that runs either "aws secretsmanager" or "aws ssm", as the provider writes it`)
	}
	values := userdata.ScriptValues(script)
	only := func(variable string) string {
		if len(values[variable]) != 1 {
			return ""
		}
		return values[variable][0]
	}
	s := Secrets{store: used[0], region: only("REGION"), prefix: only("SECRET_PREFIX")}
	s.chunks, _ = strconv.Atoi(only("CHUNKS")) // 0 is refused below
	switch {
	case !awsapi.IsRegion(s.region):
		return Secrets{}, errors.New("want the boothook to set REGION once, to the name of a region")
	case !secretName.MatchString(s.prefix):
		return Secrets{}, errors.New("want the boothook to set SECRET_PREFIX once, to the start of a secret's name")
	case s.chunks < 1 || s.chunks > maxChunks:
		return Secrets{}, fmt.Errorf("want the boothook to set CHUNKS once, to a number from 1 to %d", maxChunks)
	}
	// Without an endpoint, the option is there but has no argument, in a branch that is never taken.
	for _, option := range values["ENDPOINT"] {
		if option == "" || strings.TrimSpace(option) == "--endpoint-url" {
			continue
		}
		match := endpointOption.FindStringSubmatch(option)
		if match == nil {
			return Secrets{}, errors.New("want the boothook's ENDPOINT to be --endpoint-url and an HTTP or HTTPS URL with only a host")
		}
		s.endpoint = match[1]
	}
	return s, nil
}

// IsInclude reports whether a part of the kind userdata.Include lists only the file that the boothook would write.
func IsInclude(list []byte) bool {
	var urls []string
	for line := range strings.Lines(string(list)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			urls = append(urls, line)
		}
	}
	return slices.Equal(urls, []string{"file:///etc/secret-userdata.txt"})
}
