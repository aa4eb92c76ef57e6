package kubeletconfig

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/yamldoc"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	objects, err := yamldoc.Objects([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func TestCheck(t *testing.T) {
	for text, want := range map[string]string{
		`{maxPods: 200, podPidsLimit: -1, memoryThrottlingFactor: 0.9, failSwapOn: no, clusterDNS: null}`: "",
		`{kubeReserved: {cpu: 100m, memory: 1.5Gi, pid: "1000"}, evictionHard: {nodefs.available: 0%}}`:   "",
		`{logging: {flushFrequency: 5000000000}, reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]}`: "",
		`{logging: {flushFrequency: 5s}, staticPodURLHeader: {A: [b]}, evictionHard: {pid.available: ~}}`: "",

		`maxPods: lots`:       "maxPods: want a whole number",
		`maxPods: "110"`:      "maxPods: want a whole number",
		`maxPods: 1.5`:        "maxPods: want a whole number",
		`maxPods: 4294967296`: "maxPods: want a whole number",
		`maxpods: 110`:        `maxpods: unknown key; did you mean "maxPods"?`,
		`max-pods: 110`:       `max-pods: unknown key; did you mean "maxPods"?`,
		`sparkle: true`:       "sparkle: unknown key; kubelet has no such setting",
		`authentication: {anonymous: {on: true}}`:     "authentication.anonymous.on: unknown key; the keys here are enabled",
		`authentication: {anonymous: false}`:          "authentication.anonymous: want a mapping",
		`clusterDNS: 10.0.0.10`:                       "clusterDNS: want a list",
		`featureGates: {A: "true"}`:                   "featureGates.A: want true or false",
		`shutdownGracePeriod: 30`:                     "shutdownGracePeriod: want a duration",
		`imageMaximumGCAge: 7d`:                       "imageMaximumGCAge: want a duration",
		`registerWithTaints: [{key: a, efect: b}]`:    `registerWithTaints[0].efect: unknown key; did you mean "effect"?`,
		`kubeReserved: {cpu: 1}`:                      "kubeReserved.cpu: want text",
		`kubeReserved: {memory: 500MB}`:               "kubeReserved.memory: want a quantity",
		`kubeReserved: {memroy: 500Mi}`:               `did you mean "memory"?`,
		`kubeReserved: memory=500Mi`:                  "kubeReserved: want a mapping",
		`containerLogMaxSize: 10 MB`:                  "containerLogMaxSize: want a quantity",
		`containerLogMaxSize: {a: b}`:                 "containerLogMaxSize: want text",
		`evictionHard: {memory.availble: 1Gi}`:        `did you mean "memory.available"?`,
		`evictionHard: {memory.available: 110%}`:      "want a quantity such as 500Mi, or a percentage",
		`evictionSoftGracePeriod: {pid.available: x}`: "want a duration",
		`cpuManagerPolicy: statc`:                     "cpuManagerPolicy: want one of none, static",
		`kind: Pod`:                                   "kind: want KubeletConfiguration",
	} {
		problems := Check(parse(t, text), "", "1.34.3")
		if got := fmt.Sprint(problems); len(problems) != min(len(want), 1) || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", text, got, want)
		}
	}
}

func TestANewerKubeletMayHaveUnknownKeys(t *testing.T) {
	config := parse(t, "{sparkle: true, maxPods: lots}")
	for version, want := range map[string]int{"": 2, fmt.Sprint("1.", knownFields().Minor, ".1"): 2, fmt.Sprint("1.", knownFields().Minor+1): 1} {
		if problems := Check(config, "", version); len(problems) != want {
			t.Errorf("for the version %q: got %v, want %d problems", version, problems, want)
		}
	}
}

func TestEveryGeneratedTypeIsChecked(t *testing.T) {
	var walk func(name string, f *field)
	walk = func(name string, f *field) {
		for name, member := range f.Fields {
			walk(name, member)
		}
		if f.Item != nil {
			walk(name, f.Item)
		}
		if _, ok := scalars[f.Type]; !ok && f.Fields == nil && f.Item == nil {
			t.Errorf("%s has the type %s, which scalars lacks", name, f.Type)
		}
	}
	walk("", knownFields().Root)
	for name := range stringRules {
		if knownFields().Root.Fields[name] == nil {
			t.Errorf("stringRules has %s, which is not a field", name)
		}
	}
}

func TestCompleteEviction(t *testing.T) {
	for text, want := range map[string]string{
		`evictionHard: {memory.available: 200Mi, imagefs.available: 0%}`: `{"imagefs.available":"0%","imagefs.inodesFree":"5%",` +
			`"memory.available":"200Mi","nodefs.available":"10%","nodefs.inodesFree":"5%"}`,
		`{evictionHard: {memory.available: 200Mi}, mergeDefaultEvictionSettings: false}`: `{"memory.available":"200Mi"}`,

		`evictionHard: {}`: `{}`,
		`maxPods: 1`:       `null`,
	} {
		config := parse(t, text)
		CompleteEviction(config)
		if got, _ := json.Marshal(config["evictionHard"]); string(got) != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestEvictionFlag(t *testing.T) {
	const complete = "imagefs.available<15%,imagefs.inodesFree<5%,memory.available<1Gi,nodefs.available<10%,nodefs.inodesFree<5%"
	for _, c := range []struct {
		flag         string
		flagSet      bool
		config, want string
	}{
		{config: "{}"},
		{config: "evictionHard: {}"},
		{config: "evictionHard: {memory.available: 1Gi}", want: complete},
		{config: "{evictionHard: {memory.available: 1Gi}, mergeDefaultEvictionSettings: false}"},
		{flagSet: true, flag: "memory.available<1Gi", config: "evictionHard: {memory.available: 2Gi}", want: complete},
		{flagSet: true, flag: "nodefs.available<10%", config: "evictionHard: {memory.available: 1Gi}", want: complete},
		{flagSet: true, flag: complete, config: "{}"},
		{flagSet: true, flag: "", config: "evictionHard: {memory.available: 1Gi}"},
		{flagSet: true, flag: "memory.available<1Gi,nonsense", config: "{}"},
	} {
		if got, needed := EvictionFlag(c.flag, c.flagSet, parse(t, c.config)); got != c.want || needed != (c.want != "") {
			t.Errorf("%+v: got %q, %v", c, got, needed)
		}
	}
}
