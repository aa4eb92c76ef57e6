// Package logs packs what is needed to understand a node into an archive without secrets.
//
// It takes only what is listed here. User data, kubeconfigs, keys and the node
// config's files and hooks are never among it.
package logs

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/redact"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// maxEntry is how much of the end of a text is kept.
	maxEntry = 8 << 20
	// commandPatience keeps a hung mount or daemon from holding up the rest.
	commandPatience = 30 * time.Second
	// minSecret is the length under which a secret cannot be told from ordinary text.
	minSecret = 4
)

func commands() [][2]string {
	const journal = "journalctl --no-pager --output=short-iso-precise --lines=10000 "
	return [][2]string{
		{"journal/agent", journal + "--unit=nodebake-*"},
		{"journal/containerd", journal + "--unit=containerd.service"},
		{"journal/kubelet", journal + "--unit=kubelet.service"},
		{"journal/network", journal + "--unit=systemd-networkd.service --unit=systemd-resolved.service --unit=chrony.service"},
		{"journal/kernel", journal + "_TRANSPORT=kernel"},
		{"state/units", "systemctl list-units --no-pager --type=service,mount"},
		{"state/addresses", "ip -details address"},
		{"state/routes", "ip route show table all"},
		{"state/rules", "ip rule"},
		{"state/disks", "lsblk --output=NAME,SIZE,TYPE,FSTYPE,LABEL,MODEL,SERIAL,MOUNTPOINTS"},
		// Not the options: those of a CIFS volume may name a password.
		{"state/mounts", "findmnt --list --output=TARGET,SOURCE,FSTYPE,VFS-OPTIONS"},
		{"state/space", "df --local --human-readable --output"},
	}
}

func texts() []string {
	return []string{
		paths.Status, manifests.ManifestPath, "/run/nodebake/facts.json", "/run/nodebake/kubelet.env", "/run/nodebake/kubelet/flags.env", "/var/lib/kubelet/kubeadm-flags.env",
		"/etc/nodebake/proxy.env", "/etc/hostname", "/etc/hosts", "/etc/fstab", "/etc/resolv.conf", "/run/nodebake/resolv.conf",
		"/etc/systemd/network/*.network", "/run/systemd/network/*.network", "/proc/cmdline", "/proc/meminfo", "/proc/mdstat",
	}
}

// documents are redacted by field.
func documents() []string {
	return []string{
		"/var/lib/kubelet/config.yaml", paths.CNIConfigDir + "/*.conf*",
		"/etc/containerd/config.toml", "/etc/containerd/conf.d/*.toml", "/etc/containerd/certs.d/*/hosts.toml",
	}
}

type entry struct{ name, text string }

type collector struct {
	*host.Host
	entries []entry
	secrets []string
	// missing says what could not be collected.
	missing strings.Builder
}

// Pack returns a tar.gz whose files are in the folder dir. What cannot be had is named in its missing.txt.
func Pack(ctx context.Context, h *host.Host, dir string) ([]byte, error) {
	c := &collector{Host: h}
	c.nodeConfig()
	c.document("/etc/kubernetes/bootstrap-kubelet.conf") // only to learn the token
	for _, name := range c.glob(documents()) {
		if text, ok := c.document(name); ok {
			c.add("files"+name, text)
		}
	}
	for _, name := range c.glob(texts()) {
		if data, ok := c.read(name); ok {
			c.add("files"+name, string(data))
			// An EnvironmentFile has its values in quotes, with backslashes.
			for word := range strings.SplitSeq(strings.ReplaceAll(string(data), `\`, ""), `"`) {
				c.secrets = append(c.secrets, redact.URLSecrets(word)...)
			}
		}
	}
	for _, command := range commands() {
		c.command(ctx, command[0]+".txt", strings.Fields(command[1]))
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.add("missing.txt", c.missing.String())
	return c.archive(dir)
}

func (c *collector) add(name, text string) { c.entries = append(c.entries, entry{name, text}) }

func (c *collector) read(name string) ([]byte, bool) {
	data, err := c.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintln(&c.missing, err)
	}
	return data, err == nil
}

func (c *collector) glob(patterns []string) (names []string) {
	for _, pattern := range patterns {
		found := []string{"/"}
		for part := range strings.SplitSeq(pattern[1:], "/") {
			var below []string
			for _, dir := range found {
				for _, name := range c.Names(dir) {
					if ok, _ := path.Match(part, name); ok {
						below = append(below, path.Join(dir, name))
					}
				}
			}
			found = below
		}
		names = append(names, found...)
	}
	return names
}

// nodeConfig adds the saved config only if it is valid: in anything else a secret could be anywhere.
func (c *collector) nodeConfig() {
	data, _ := c.read(paths.StateDir + "/node-config")
	if cloud, _, err := cloudconfig.Parse(string(data)); err == nil {
		c.secrets = append(c.secrets, cloud.Kubeadm().Secrets...)
		for _, user := range cloud.Users {
			c.secrets = append(c.secrets, user.Passwd)
		}
	}
	config, err := manifests.ParseNodeConfig("node-config", data)
	if err == nil {
		data, err = json.Marshal(config)
	}
	var doc any
	if err != nil || json.Unmarshal(data, &doc) != nil {
		fmt.Fprintln(&c.missing, "the node config: provisioning has not succeeded, or the user data was of another kind")
		return
	}
	for _, r := range config.Registries {
		c.secrets = append(c.secrets, redact.Login(r.Username, r.Password)...)
	}
	if text, ok := c.encode(doc); ok {
		c.add("node-config.json", text)
	}
}

// document returns a file as JSON.
func (c *collector) document(name string) (string, bool) {
	data, ok := c.read(name)
	if !ok {
		return "", false
	}
	var doc map[string]any
	decode := yaml.Unmarshal
	if strings.HasSuffix(name, ".toml") {
		decode = toml.Unmarshal
	}
	if len(data) <= maxEntry && decode(data, &doc) == nil {
		if text, ok := c.encode(doc); ok {
			return text, true
		}
	}
	fmt.Fprintf(&c.missing, "%s: it cannot be parsed, and so not redacted\n", name)
	return "", false
}

func (c *collector) encode(doc any) (string, bool) {
	c.secrets = append(c.secrets, redact.Document(doc)...)
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(doc)
	return out.String(), err == nil
}

func (c *collector) command(ctx context.Context, name string, argv []string) {
	if !c.Running() {
		fmt.Fprintf(&c.missing, "%s: the root is a folder\n", name)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	out, err := c.System.Run(ctx, argv...)
	if err != nil {
		fmt.Fprintf(&c.missing, "%s: %v\n", name, err)
	}
	c.add(name, out)
}

func (c *collector) archive(dir string) ([]byte, error) {
	slices.Sort(c.secrets)
	secrets := slices.DeleteFunc(slices.Compact(c.secrets), func(s string) bool { return len(s) < minSecret })
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, e := range c.entries {
		// Cutting first could leave half a secret.
		text := redact.All(e.text, secrets)
		text = text[max(0, len(text)-maxEntry):]
		if err := w.WriteHeader(&tar.Header{Name: path.Join(dir, e.name), Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()}); err != nil {
			return nil, err
		}
		if _, err := w.Write([]byte(text)); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipped.Close())
	return out.Bytes(), err
}
