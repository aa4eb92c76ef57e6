package platform

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

const gceUserDataSource = "the metadata attribute user-data"

// gce speaks to Compute Engine's metadata server.
type gce struct {
	*service
	known *gceMetadata
	// etag is that of the last answer about forwarded addresses.
	etag string
}

// gceMetadata is the whole tree. One request gets it, so no absent value needs asking for.
type gceMetadata struct {
	Instance struct {
		ID                                json.Number
		Name, Hostname, Zone, MachineType string
		Attributes                        map[string]string
		NetworkInterfaces                 []gceInterface
	}
	Project struct {
		ProjectID  string
		Attributes map[string]string
	}
}

// gceInterface leaves ipAliases out: on a node they are the pods' range, and not the machine's own.
type gceInterface struct {
	IP                                              string
	ForwardedIPs, ForwardedIPv6s, TargetInstanceIPs []string
}

func newGCE(_ *host.Host, o Options) Platform {
	const metadataAddress6 = "http://[fd20:ce::254]"
	c := &gce{service: newService(o, "GCE's metadata server", metadataAddress, metadataAddress6)}
	return Platform{
		Name: "gce", UserData: c.userData, Facts: c.facts, Forwarded: c.forwarded,
		Addresses: addresses(metadataAddress, metadataAddress6), Served: c.served,
		// The cloud controller manager looks a Node up by the instance's name, whatever its host name is.
		Hostname: func(ctx context.Context) (string, error) {
			m, err := c.metadata(ctx)
			return m.Instance.Name, err
		},
		Clock: Clock{Server: "metadata.google.internal"},
	}
}

// get reads a folder and all below it, and returns its ETag.
func (c *gce) get(ctx context.Context, base, folder, query string, into any) (string, error) {
	r := request{path: "/computeMetadata/v1/" + folder + "?recursive=true&alt=json" + query, header: map[string]string{"Metadata-Flavor": "Google"}}
	if query != "" {
		r.hold = time.Minute
	}
	data, header, err := c.send(ctx, base, r)
	if err != nil {
		return "", err
	}
	if header.Get("Metadata-Flavor") != "Google" {
		return "", errors.New("something else answers at its address")
	}
	if err := json.Unmarshal(data, into); err != nil {
		return "", fmt.Errorf("read its answer: %w", err)
	}
	return header.Get("ETag"), nil
}

func (c *gce) metadata(ctx context.Context) (m gceMetadata, err error) {
	if c.known != nil {
		return *c.known, nil
	}
	err = c.await(ctx, func(base string) error {
		m = gceMetadata{}
		if _, err := c.get(ctx, base, "", "", &m); err != nil {
			return err
		}
		if m.Instance.Name == "" || m.Instance.Zone == "" || m.Project.ProjectID == "" {
			return errors.New("the instance has no name, zone or project yet")
		}
		c.known = &m
		return nil
	})
	return m, err
}

func (c *gce) userData(ctx context.Context) (UserData, error) {
	m, err := c.metadata(ctx)
	if err != nil {
		return UserData{}, err
	}
	attributes := m.Instance.Attributes
	for _, name := range []string{"startup-script", "startup-script-url", "shutdown-script", "shutdown-script-url"} {
		if attributes[name] != "" {
			c.Log.Warn("the metadata attribute " + name + " is not run; use hooks in the node config, or install Google's guest agent in the recipe")
		}
	}
	found := UserData{Data: []byte(attributes["user-data"]), Source: gceUserDataSource}
	for _, name := range []string{"kube-env", "kubelet-config", "kube-master-certs", "bootstrap-kubeconfig", "kubeconfig"} {
		if attributes[name] == "" {
			continue
		}
		if found.Attributes == nil {
			found.Attributes = map[string][]byte{}
		}
		found.Attributes[name] = []byte(attributes[name])
	}
	if len(found.Data) == 0 {
		found.Source += " or kube-env"
		if found.Attributes["kube-env"] != nil {
			found.Source = "the metadata attribute kube-env"
		}
		return found, nil
	}
	found.Data, err = decodeGCEUserData(attributes)
	return found, err
}

func decodeGCEUserData(attributes map[string]string) ([]byte, error) {
	switch encoding := strings.TrimSpace(attributes["user-data-encoding"]); encoding {
	case "":
		return []byte(attributes["user-data"]), nil
	case "base64":
		return decodeBase64(gceUserDataSource, attributes["user-data"])
	default:
		return nil, fault.New(fault.BadConfig, "the metadata attribute user-data-encoding is %.40q", encoding).WithHint("set it to base64, or remove it")
	}
}

// served has every other attribute too, the project's under "project/NAME".
func (c *gce) served(ctx context.Context) (UserData, error) {
	m, err := c.metadata(ctx)
	if err != nil {
		return UserData{}, err
	}
	all := UserData{Source: gceUserDataSource, Attributes: map[string][]byte{}}
	for name, value := range m.Project.Attributes {
		all.Attributes["project/"+name] = []byte(value)
	}
	for name, value := range m.Instance.Attributes {
		all.Attributes[name] = []byte(value)
	}
	// User data that cannot be decoded stays among the attributes.
	if data, err := decodeGCEUserData(m.Instance.Attributes); err == nil {
		all.Data = data
		delete(all.Attributes, "user-data")
	}
	return all, nil
}

func decodeBase64(what, text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		return nil, fault.New(fault.BadConfig, "decode %s: %w", what, err).WithHint("encode it with \"base64 -w0\"")
	}
	return data, nil
}

func (c *gce) facts(ctx context.Context) (Facts, error) {
	m, err := c.metadata(ctx)
	if err != nil {
		return Facts{}, err
	}
	zone := path.Base(m.Instance.Zone)
	facts := Facts{
		InstanceID: m.Instance.ID.String(), Hostname: m.Instance.Hostname,
		ProviderID: "gce://" + m.Project.ProjectID + "/" + zone + "/" + m.Instance.Name,
		Zone:       zone, Region: zone[:max(0, strings.LastIndex(zone, "-"))],
		InstanceType: m.Instance.MachineType[strings.LastIndex(m.Instance.MachineType, "/")+1:],
	}
	if len(m.Instance.NetworkInterfaces) > 0 {
		facts.LocalIPv4 = m.Instance.NetworkInterfaces[0].IP
	}

	instance, project := m.Instance.Attributes, m.Project.Attributes
	if isTrue(cmp.Or(instance["enable-oslogin"], project["enable-oslogin"])) {
		c.Log.Warn("enable-oslogin is set, so the SSH keys in metadata are not installed; this image does not support OS Login")
		return facts, nil
	}
	lists := []string{instance["ssh-keys"], instance["sshKeys"]}
	// The older attribute on an instance has always replaced the project's keys.
	if !isTrue(instance["block-project-ssh-keys"]) && instance["sshKeys"] == "" {
		lists = append(lists, project["ssh-keys"], project["sshKeys"])
	}
	if n := facts.addGCEKeys(strings.Join(lists, "\n"), time.Now()); n > 0 {
		c.Log.Warn("some SSH keys in metadata are not USER:KEY or have an unreadable expireOn, and are left out", "keys", n)
	}
	return facts, nil
}

func isTrue(s string) bool {
	value, _ := strconv.ParseBool(strings.ToLower(strings.TrimSpace(s)))
	return value
}

func (c *gce) forwarded(ctx context.Context) (ranges []netip.Prefix, err error) {
	var nics []gceInterface
	err = c.await(ctx, func(base string) (err error) {
		var query string
		if c.etag != "" {
			query = "&wait_for_change=true&timeout_sec=60&last_etag=" + url.QueryEscape(c.etag)
		}
		nics = nil
		if c.etag, err = c.get(ctx, base, "instance/network-interfaces/", query, &nics); err == nil && len(nics) == 0 {
			return errors.New("the instance has no network interface")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, text := range slices.Concat(nics[0].ForwardedIPs, nics[0].ForwardedIPv6s, nics[0].TargetInstanceIPs) {
		if p, ok := ParseRange(text); !ok {
			c.Log.Warn("a forwarded address is malformed, and is left out", "address", text)
		} else if !slices.Contains(ranges, p) {
			ranges = append(ranges, p)
		}
	}
	return ranges, nil
}

// ParseRange reads an address with or without a prefix length. It refuses the range of all addresses.
func ParseRange(text string) (netip.Prefix, bool) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(ip, ip.BitLen()), true
	}
	p, err := netip.ParsePrefix(text)
	return p.Masked(), err == nil && p.Bits() > 0
}
