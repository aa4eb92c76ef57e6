package instancedata

import (
	"slices"

	"github.com/nodebake/nodebake/internal/agent/source/jinja"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// Placeholder is what a template prints for a value that only a machine knows.
const Placeholder = "placeholder"

var (
	// unknownSetting is a line of YAML whose whole value is a placeholder, without quotes that would make it text.
	unknownSetting = lazyregexp.New(`(?m)^([ -]*([\w-]+):) +` + Placeholder + ` *( #.*)?$`)
	// requiredKeys take any text, and must have some.
	requiredKeys = []string{"name", "user", "username", "password", "path", "content", "host", "key", "device", "label", "filesystem", "uri"}
)

// withoutUnknownValues leaves such settings empty, since on the machine they may be a Boolean, a number or one of a few words.
func withoutUnknownValues(text string) string {
	return unknownSetting.ReplaceAllStringFunc(text, func(line string) string {
		match := unknownSetting.FindStringSubmatch(line)
		if slices.Contains(requiredKeys, match[2]) {
			return line
		}
		return match[1]
	})
}

// placeholders are the variables of no machine in particular. Only the platform knows which keys ds.meta_data has, so here it has all.
func placeholders() jinja.Mapping {
	text := func(text string) *jinja.Placeholder { return &jinja.Placeholder{Text: text} }
	unknown, address := text(Placeholder), text("192.0.2.1")
	v1 := map[string]any{"distro": "debian", "variant": "debian", "public_ssh_keys": []any{text("ssh-ed25519 AAAA placeholder")}}
	for _, key := range []string{
		"local_hostname", "instance_id", "region", "availability_zone", "cloud_name", "cloud_id", "platform",
		"distro_version", "distro_release", "kernel_release", "machine",
	} {
		v1[key] = unknown
	}
	metaData := &jinja.Placeholder{Text: unknown.Text, Keys: map[string]*jinja.Placeholder{
		"local_ipv4": address, "local-ipv4": address, "public_ipv4": address, "public-ipv4": address,
	}}
	return topLevel(v1, map[string]any{"meta_data": metaData, "dynamic": unknown, "network_json": unknown},
		map[string]any{"dist": unknown, "variant": "debian", "release": unknown, "system": "Linux"})
}
