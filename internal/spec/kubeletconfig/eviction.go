package kubeletconfig

import (
	"maps"
	"slices"
	"strings"
)

// defaultEvictionHard are kubelet's own thresholds on Linux. It uses them only if none is set.
var defaultEvictionHard = map[string]string{
	"memory.available":   "100Mi",
	"nodefs.available":   "10%",
	"nodefs.inodesFree":  "5%",
	"imagefs.available":  "15%",
	"imagefs.inodesFree": "5%",
}

// keepsDefaults is false for a configuration that asks for only its own thresholds.
func keepsDefaults(config map[string]any) bool {
	merge, set := config["mergeDefaultEvictionSettings"].(bool)
	return merge || !set
}

// CompleteEviction adds kubelet's other default thresholds to an evictionHard that sets some.
func CompleteEviction(config map[string]any) {
	thresholds, _ := config["evictionHard"].(map[string]any)
	if len(thresholds) == 0 || !keepsDefaults(config) {
		return
	}
	for signal, threshold := range defaultEvictionHard {
		if thresholds[signal] == nil {
			thresholds[signal] = threshold
		}
	}
}

// EvictionFlag does what CompleteEviction does, for a kubelet whose files another program
// writes. flagValue is that of --eviction-hard, which replaces all of config's thresholds.
// If one is needed, it returns the value for a further --eviction-hard.
func EvictionFlag(flagValue string, flagSet bool, config map[string]any) (value string, needed bool) {
	configured := map[string]string{}
	thresholds, _ := config["evictionHard"].(map[string]any)
	for signal, threshold := range thresholds {
		if text, ok := threshold.(string); ok {
			configured[signal] = text
		}
	}
	given := configured
	if flagSet {
		given = parseEvictionFlag(flagValue)
	}
	if len(given) == 0 || !keepsDefaults(config) {
		return "", false
	}
	all := maps.Clone(defaultEvictionHard)
	maps.Copy(all, configured)
	maps.Copy(all, given)
	if len(all) == len(given) {
		return "", false
	}
	var pairs []string
	for _, signal := range slices.Sorted(maps.Keys(all)) {
		pairs = append(pairs, signal+"<"+all[signal])
	}
	return strings.Join(pairs, ","), true
}

// parseEvictionFlag returns nil for a value that kubelet refuses.
func parseEvictionFlag(value string) map[string]string {
	thresholds := map[string]string{}
	for pair := range strings.SplitSeq(value, ",") {
		if pair == "" {
			continue
		}
		signal, threshold, ok := strings.Cut(pair, "<")
		if !ok {
			return nil
		}
		thresholds[strings.TrimSpace(signal)] = strings.TrimSpace(threshold)
	}
	return thresholds
}
