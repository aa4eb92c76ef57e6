package networkd

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/yamldoc"
)

// bondOption is a parameter of a bond.
type bondOption struct {
	// names are the driver's name, which version 1 uses, and netplan's if that differs.
	names []string
	// key is networkd's name.
	key string
	// words are the values that it takes, in the order of the numbers that the driver gives them.
	// Without any it takes milliseconds.
	words []string
}

// bondOptions are the parameters of a bond that are supported.
var bondOptions = []bondOption{
	{[]string{"mode"}, "Mode", strings.Fields("balance-rr active-backup balance-xor broadcast 802.3ad balance-tlb balance-alb")},
	{[]string{"xmit-hash-policy", "transmit-hash-policy"}, "TransmitHashPolicy", strings.Fields("layer2 layer3+4 layer2+3 encap2+3 encap3+4")},
	{[]string{"lacp-rate"}, "LACPTransmitRate", strings.Fields("slow fast")},
	{[]string{"ad-select"}, "AdSelect", strings.Fields("stable bandwidth count")},
	{[]string{"fail-over-mac", "fail-over-mac-policy"}, "FailOverMACPolicy", strings.Fields("none active follow")},
	{[]string{"miimon", "mii-monitor-interval"}, "MIIMonitorSec", nil},
	{[]string{"updelay", "up-delay"}, "UpDelaySec", nil},
	{[]string{"downdelay", "down-delay"}, "DownDelaySec", nil},
}

func (p *seedParser) setBondOption(bond *Link, field, name, value string) {
	if name == "primary" {
		if member := p.byID[value]; member != nil && member.Bond == bond.Names[0] {
			member.Primary = true
		} else {
			p.fail(field, "want a member of this bond")
		}
		return
	}
	i := slices.IndexFunc(bondOptions, func(o bondOption) bool { return slices.Contains(o.names, name) })
	if i < 0 {
		p.ignore(field)
		return
	}
	option := bondOptions[i]
	n, err := strconv.ParseUint(value, 10, 31)
	switch {
	case option.words == nil && err == nil:
		value += "ms"
	case option.words == nil:
		p.text(field, value, duration, "a number of milliseconds")
	case err == nil && int(n) < len(option.words):
		value = option.words[n]
	case !slices.Contains(option.words, value):
		p.fail(field, "want one of "+strings.Join(option.words, ", "))
	}
	bond.Settings = slices.DeleteFunc(bond.Settings, func(s string) bool { return strings.HasPrefix(s, option.key+"=") })
	bond.Settings = append(bond.Settings, option.key+"="+value)
}

func (p *seedParser) bond(bond *Link, membersField string, members []string, field string, params map[string]string) {
	if len(members) == 0 {
		p.fail(membersField, "a bond needs members")
	}
	for n, member := range members {
		p.addBondMember(yamldoc.Index(membersField, n), member, bond)
	}
	bond.Settings = []string{monitorMembers}
	for _, key := range slices.Sorted(maps.Keys(params)) {
		name := strings.TrimPrefix(strings.ReplaceAll(key, "_", "-"), "bond-")
		p.setBondOption(bond, yamldoc.Key(field, key), name, params[key])
	}
}
