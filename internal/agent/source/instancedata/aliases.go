package instancedata

import (
	"context"
	"maps"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/source/jinja"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// operators are what keeps a key from being written after a dot.
var operators = lazyregexp.New(`//|\*\*|[=!<>]=|[-+/*%~\[\](){}<>=.:|,;]`)

// topLevel returns all variables. Those of v1 are also there without the prefix.
func topLevel(v1, ds, sysInfo map[string]any) jinja.Mapping {
	for key, hyphenated := range map[string]string{
		"availability_zone": "availability-zone", "cloud_name": "cloud-name", "instance_id": "instance-id", "local_hostname": "local-hostname",
	} {
		v1[hyphenated] = v1[key]
	}
	ds["meta-data"] = ds["meta_data"]
	all := map[string]any{"v1": v1, "ds": ds, "sys_info": sysInfo}
	maps.Copy(all, v1)
	return withAliases(all)
}

// withAliases sorts a mapping, and follows each key that has operators with its form with underscores, as cloud-init does.
func withAliases(mapping map[string]any) jinja.Mapping {
	var entries jinja.Mapping
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		value := convert(mapping[key])
		entries = append(entries, jinja.Entry{Key: key, Value: value})
		if alias := operators.ReplaceAllString(key, "_"); alias != key {
			entries = append(entries, jinja.Entry{Key: alias, Value: value})
		}
	}
	return entries
}

// convert leaves a list as it is: cloud-init gives the mappings in one no aliases.
func convert(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return withAliases(value)
	case platform.Lazy:
		var fetched any
		return func(ctx context.Context) (any, error) {
			if fetched != nil {
				return fetched, nil
			}
			raw, err := value(ctx)
			if err != nil || raw == nil {
				return jinja.Absent{}, err
			}
			fetched = convert(raw)
			return fetched, nil
		}
	}
	return value
}
