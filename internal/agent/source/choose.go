package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/runlog"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/agent/source/dialect"
	"github.com/nodebake/nodebake/internal/spec/userdata"
)

// alternatives say how to get the effect of each kind of part that the agent does not act on.
var alternatives = map[userdata.Kind]string{
	// Debian 13's cloud-init cannot run this boothook either.
	userdata.SecretsBoothook: "set spec.template.spec.cloudInit.insecureSkipSecretsManager to true in the AWSMachineTemplate, " +
		"or use a MachinePool",
	userdata.Ignition:    "set spec.format to cloud-config in the KubeadmConfig, or send a node config",
	userdata.Script:      moveScript,
	userdata.Boothook:    moveScript,
	userdata.Include:     `send the document itself, or run "nodebake-agent run --config URL"` + cloudconfig.OrAddCloudInit,
	userdata.CloudConfig: "beside a node config, use that one's files, users and hooks" + cloudconfig.OrAddCloudInit,
	userdata.CloudInit:   "send one plain cloud-config" + cloudconfig.OrAddCloudInit,
}

const moveScript = "put the script in a node config's hooks or a cloud-config's runcmd" + cloudconfig.OrAddCloudInit

func alternative(kind userdata.Kind) string {
	return cmp.Or(alternatives[kind], "send a node config, as text/plain")
}

func withoutCloudInitParts(parts []userdata.Part) []userdata.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p userdata.Part) bool {
		return p.Kind != userdata.NodeConfig && p.Kind != userdata.Ignition && p.Kind != userdata.Foreign
	})
}

// choose returns the dialect to use, if any, and its parts. Each other part gives a notice or, if no dialect applies, an error.
func choose(parts []userdata.Part, data platform.UserData, log *runlog.Logger) (*dialect.Dialect, []userdata.Part, error) {
	// This boothook stands for the real user data, so nothing beside it is worth acting on.
	if i := slices.IndexFunc(parts, func(p userdata.Part) bool { return p.Kind == userdata.SecretsBoothook }); i >= 0 {
		parts = parts[i : i+1]
	}
	inParts, indexes := findInParts(parts)
	inAttributes := findInAttributes(data.Attributes)
	var selected []userdata.Part
	for i, p := range parts {
		described := strings.TrimPrefix(p.Name+" of ", " of ") + "the user data in " + data.Source + " is " + string(p.Kind)
		switch {
		case slices.Contains(indexes, i):
			selected = append(selected, p)
		case inParts != nil && p.Kind == parts[indexes[0]].Kind:
			return nil, nil, fault.New(fault.BadConfig, "%s, and so is %s", described, parts[indexes[0]].Name).WithHint("merge them into one")
		case inParts == nil && inAttributes == nil:
			return nil, nil, fault.New(fault.BadConfig, "%s, which the agent does not act on", described).WithHint(alternative(p.Kind))
		default:
			log.Notice(fmt.Sprintf("Ignored: %s; %s.", described, alternative(p.Kind)))
		}
	}
	switch {
	case inParts == nil:
		return inAttributes, nil, nil
	case inAttributes == nil:
	case inAttributes.Supersedes != nil && inAttributes.Supersedes(selected[0]):
		log.Notice(fmt.Sprintf("Ignored: %s in %s, since the agent reads %s in place of its scripts.",
			inParts.Name, sourceOf(data.Source, selected), inAttributes.Attribute))
		return inAttributes, nil, nil
	default:
		log.Notice("Ignored: the metadata attribute " + inAttributes.Attribute + "; remove the attribute user-data to use it.")
	}
	return inParts, selected, nil
}

// findInParts returns the first dialect that selects any of parts, and their indexes.
func findInParts(parts []userdata.Part) (*dialect.Dialect, []int) {
	for _, d := range dialects {
		if d.Select == nil {
			continue
		}
		if indexes := d.Select(parts); len(indexes) > 0 {
			return d, indexes
		}
	}
	return nil, nil
}

func findInAttributes(attributes map[string][]byte) *dialect.Dialect {
	for _, d := range dialects {
		if d.Attribute != "" && len(attributes[d.Attribute]) > 0 {
			return d
		}
	}
	return nil
}
