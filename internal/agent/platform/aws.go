package platform

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
)

// aws speaks version 2 of EC2's instance metadata service.
type aws struct {
	*service
	token string
	known *Facts
}

func newAWS(_ *host.Host, o Options) Platform {
	const metadataAddress6 = "http://[fd00:ec2::254]"
	c := &aws{service: newService(o, "AWS's metadata service", metadataAddress, metadataAddress6)}
	c.retried = []int{http.StatusUnauthorized}
	c.refusedHint = "enable it with \"aws ec2 modify-instance-metadata-options --http-endpoint enabled\", or use --platform local with --config"
	return Platform{
		Name: "aws", UserData: c.userData, Facts: c.facts,
		Addresses: addresses(metadataAddress, metadataAddress6), Served: c.userData,
		Hostname: func(ctx context.Context) (string, error) {
			facts, err := c.identity(ctx)
			return facts.Hostname, err
		},
		Clock: Clock{Server: "169.254.169.123", Server6: "fd00:ec2::123"},
	}
}

// get reads one value. It never falls back to version 1.
func (c *aws) get(ctx context.Context, base, path string) ([]byte, error) {
	if c.token == "" {
		token, _, err := c.send(ctx, base, request{
			method: http.MethodPut, path: "/latest/api/token",
			header: map[string]string{"X-aws-ec2-metadata-token-ttl-seconds": "300"},
		})
		if hasStatus(err, http.StatusNotFound) {
			// This must not be taken for the absence of the value.
			return nil, errors.New(err.Error())
		}
		if err != nil {
			return nil, err
		}
		c.token = strings.TrimSpace(string(token))
	}
	data, _, err := c.send(ctx, base, request{path: "/latest/" + path, header: map[string]string{"X-aws-ec2-metadata-token": c.token}})
	if hasStatus(err, http.StatusUnauthorized) {
		c.token = ""
	}
	return data, err
}

func (c *aws) optional(ctx context.Context, path string) (data []byte, err error) {
	err = c.await(ctx, func(base string) (err error) {
		if data, err = c.get(ctx, base, path); hasStatus(err, http.StatusNotFound) {
			return nil
		}
		return err
	})
	return data, err
}

// identity waits for the values that every instance has.
func (c *aws) identity(ctx context.Context) (Facts, error) {
	if c.known != nil {
		return *c.known, nil
	}
	var facts Facts
	err := c.await(ctx, func(base string) error {
		document, err := c.get(ctx, base, "dynamic/instance-identity/document")
		if err != nil {
			return err
		}
		hostname, err := c.get(ctx, base, "meta-data/local-hostname")
		if err == nil {
			facts, err = parseAWS(document, string(hostname))
		}
		return err
	})
	if err == nil {
		c.known = &facts
	}
	return facts, err
}

func parseAWS(document []byte, hostname string) (Facts, error) {
	var d struct{ InstanceID, InstanceType, AvailabilityZone, Region, PrivateIP string }
	if err := json.Unmarshal(document, &d); err != nil {
		return Facts{}, fmt.Errorf("read the identity document: %w", err)
	}
	// A DHCP option set with several domains gives "host.first second".
	names := strings.Fields(hostname)
	if d.InstanceID == "" || d.AvailabilityZone == "" || len(names) == 0 {
		return Facts{}, errors.New("the instance has no ID, zone or host name yet")
	}
	if strings.Contains(d.PrivateIP, ":") {
		d.PrivateIP = ""
	}
	return Facts{
		InstanceID: d.InstanceID, Hostname: names[0], LocalIPv4: d.PrivateIP,
		ProviderID: "aws:///" + d.AvailabilityZone + "/" + d.InstanceID,
		Zone:       d.AvailabilityZone, Region: d.Region, InstanceType: d.InstanceType,
	}, nil
}

func (c *aws) userData(ctx context.Context) (UserData, error) {
	// A 404 means "none" only once the service knows the instance.
	if _, err := c.identity(ctx); err != nil {
		return UserData{}, err
	}
	data, err := c.optional(ctx, "user-data")
	return UserData{Data: data, Source: "the instance's user data"}, err
}

func (c *aws) facts(ctx context.Context) (Facts, error) {
	facts, err := c.identity(ctx)
	if err != nil {
		return Facts{}, err
	}
	list, err := c.optional(ctx, "meta-data/public-keys/")
	if err != nil {
		return Facts{}, err
	}
	for line := range strings.Lines(string(list)) {
		index, _, _ := strings.Cut(line, "=")
		if _, err := strconv.ParseUint(index, 10, 8); err != nil {
			continue
		}
		key, err := c.optional(ctx, "meta-data/public-keys/"+index+"/openssh-key")
		if err != nil {
			return Facts{}, err
		}
		facts.addKeys("", string(key))
	}
	return facts, nil
}
