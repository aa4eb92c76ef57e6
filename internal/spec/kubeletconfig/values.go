package kubeletconfig

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// scalar is a kind of single value.
type scalar struct {
	description string
	accepts     func(value any) bool
}

var (
	duration  = scalar{"a duration such as 90s or 5m", isDuration}
	quantity  = scalar{"a quantity such as 500Mi, 2Gi or 100m", isQuantity}
	threshold = scalar{"a quantity such as 500Mi, or a percentage such as 10%", isThreshold}
)

// scalars are by the names that fields.json has for them.
var scalars = map[string]scalar{
	"string":   {"text; put a number, true or false in quotes", is[string]},
	"bool":     {"true or false, without quotes", is[bool]},
	"float64":  {"a number, without quotes", is[json.Number]},
	"int32":    {"a whole number of up to 32 bits, without quotes", func(v any) bool { return isInteger(v, -1<<31, 1<<31-1) }},
	"uint32":   {"a whole number that is not negative, without quotes", func(v any) bool { return isInteger(v, 0, 1<<32-1) }},
	"int64":    {"a whole number, without quotes", isInt64},
	"duration": duration,
	"quantity": quantity,

	"durationOrNanoseconds": {duration.description, func(v any) bool { return isDuration(v) || isInt64(v) }},
}

// stringRule is for a field that has text as its type, and that kubelet parses later. With keys, the field is a map.
type stringRule struct {
	keys []string
	want scalar
}

var (
	reservable = []string{"cpu", "ephemeral-storage", "memory", "pid"}
	signals    = []string{
		"allocatableMemory.available", "containerfs.available", "containerfs.inodesFree", "imagefs.available", "imagefs.inodesFree",
		"memory.available", "nodefs.available", "nodefs.inodesFree", "pid.available",
	}
)

var stringRules = map[string]stringRule{
	"apiVersion":              {want: exactly(APIVersion)},
	"kind":                    {want: exactly(Kind)},
	"containerLogMaxSize":     {want: quantity},
	"evictionHard":            {signals, threshold},
	"evictionMinimumReclaim":  {signals, threshold},
	"evictionSoft":            {signals, threshold},
	"evictionSoftGracePeriod": {signals, duration},
	"kubeReserved":            {reservable, quantity},
	"systemReserved":          {reservable, quantity},
}

// choices are the fields that take one of a few words. A newer kubelet may know more.
var choices = map[string][]string{
	"cgroupDriver": {"cgroupfs", "systemd"},
	"configMapAndSecretChangeDetectionStrategy": {"Cache", "Get", "Watch"},
	"cpuManagerPolicy":                          {"none", "static"},
	"hairpinMode":                               {"hairpin-veth", "none", "promiscuous-bridge"},
	"memoryManagerPolicy":                       {"None", "Static"},
	"tlsMinVersion":                             {"VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"},
	"topologyManagerPolicy":                     {"best-effort", "none", "restricted", "single-numa-node"},
	"topologyManagerScope":                      {"container", "pod"},
}

func exactly(text string) scalar {
	return scalar{text + ", or leave it out", func(v any) bool { return v == text }}
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func isInteger(value any, least, most int64) bool {
	number, _ := value.(json.Number)
	i, err := number.Int64()
	return err == nil && least <= i && i <= most
}

func isInt64(value any) bool { return isInteger(value, -1<<63, 1<<63-1) }

func isDuration(value any) bool {
	text, _ := value.(string)
	_, err := time.ParseDuration(text)
	return err == nil
}

var quantityPattern = lazyregexp.New(`^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$`)

func isQuantity(value any) bool {
	text, _ := value.(string)
	return is[json.Number](value) || quantityPattern.MatchString(text)
}

func isThreshold(value any) bool {
	text, _ := value.(string)
	digits, isPercentage := strings.CutSuffix(text, "%")
	if !isPercentage {
		return isQuantity(value)
	}
	percent, err := strconv.ParseFloat(digits, 32)
	return err == nil && 0 <= percent && percent <= 100
}
