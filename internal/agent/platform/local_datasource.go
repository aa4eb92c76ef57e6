package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

const noCloud = "nocloud"

// plainNumber matches the numbers that print as they were written. Others, such as 007 and 1.10, stay text.
var plainNumber = lazyregexp.New(`^(0|-?[1-9][0-9]*)(\.[0-9]{0,5}[1-9])?$`)

// datasource does not look for a volume if fw_cfg has the config, since looking waits for udev.
func (c *localClient) datasource(ctx context.Context, _ InstanceMetadata) (Datasource, error) {
	if data, err := c.fwCfg(ctx); err != nil || len(data) > 0 && c.seedURL == "" {
		return Datasource{Name: noCloud, CloudID: noCloud}, err
	}
	seed, err := c.readMetaData(ctx)
	if err != nil {
		return Datasource{}, err
	}
	return seed.datasource(noCloud), nil
}

func (seed seedMetaData) datasource(name string) Datasource {
	meta := maps.Clone(seed.all)
	if meta == nil {
		meta = map[string]any{}
	}
	// These are text, even if YAML reads them as something else.
	for key, text := range map[string]string{"instance-id": seed.InstanceID, "local-hostname": seed.LocalHostname} {
		if text != "" {
			meta[key] = text
		}
	}
	cloudName := strings.ToLower(textOf(meta["cloud-name"]))
	placement, _ := meta["placement"].(map[string]any)
	return Datasource{
		Name: name, MetaData: meta, SSHKeys: sshKeyLines(&seed.PublicKeys, 2),
		CloudName: cloudName, CloudID: cmp.Or(cloudName, name), Region: textOf(meta["region"]),
		Zone: cmp.Or(textOf(meta["availability-zone"]), textOf(meta["availability_zone"]), textOf(placement["availability-zone"])),
	}
}

func textOf(v any) string {
	if number, ok := v.(json.Number); ok {
		return string(number)
	}
	text, _ := v.(string)
	return text
}

func seedValue(v yamldoc.Value) any {
	text, _ := v.Scalar()
	b, isBool := v.Bool()
	switch {
	case v.IsMapping():
		mapping := map[string]any{}
		entries, _ := v.Entries() // a key that repeats costs only itself
		for _, entry := range entries {
			mapping[entry.Name] = seedValue(entry)
		}
		return mapping
	case v.IsList():
		items := []any{}
		for _, item := range v.Items() {
			items = append(items, seedValue(item))
		}
		return items
	case v.IsNull():
		return nil
	case isBool:
		return b
	case v.IsPlain() && plainNumber.MatchString(text):
		return json.Number(text)
	}
	return text
}
