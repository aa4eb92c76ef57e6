package agent

import (
	"testing"

	"github.com/nodebake/nodebake/internal/spec/paths"
)

func TestKubeletDropInsBeatTheClusterAndYieldToTheNode(t *testing.T) {
	m := newMachine(t)
	m.cluster.publish("kubelet-config", "kubelet", "{kind: KubeletConfiguration, maxPods: 50, readOnlyPort: 10255, podPidsLimit: -1, authorization: {mode: AlwaysAllow}}")
	m.write(paths.KubeletDropIns+"/10-a.conf", "{readOnlyPort: 0, podPidsLimit: 100, eventBurst: 1, authorization: {mode: Webhook}}")
	m.write(paths.KubeletDropIns+"/20-more/b.conf", "eventBurst: 2\n")
	m.write(paths.KubeletDropIns+"/30-c.conf.old", "eventBurst: 3\n")
	m.configure(worker + "kubelet: {config: {podPidsLimit: 200}}\n")
	m.provision()
	wantIn(t, m.files.Text(kubeletConfigFile), `"maxPods": 50`, `"readOnlyPort": 0`, `"mode": "Webhook"`, `"eventBurst": 2`, `"podPidsLimit": 200`)
}

func TestBrokenKubeletDropInStopsTheJoin(t *testing.T) {
	m := newMachine(t)
	m.write(paths.KubeletDropIns+"/10-a.conf", "readOnlyPort: [")
	m.configure(worker)
	m.wantFailure("kubelet-config", 160, "10-a.conf")
}

func TestOneEvictionThresholdKeepsTheOthers(t *testing.T) {
	const setting = "evictionHard: {memory.available: 200Mi}"
	for name, set := range map[string]func(*machine){
		"node config": func(m *machine) { m.configure(worker + "kubelet: {config: {" + setting + "}}\n") },
		"cluster": func(m *machine) {
			m.cluster.publish("kubelet-config", "kubelet", "kind: KubeletConfiguration\n"+setting)
		},
		"drop-in": func(m *machine) { m.write(paths.KubeletDropIns+"/10-a.conf", setting) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.configure(worker)
			set(m)
			m.provision()
			wantIn(t, m.files.Text(kubeletConfigFile), `"memory.available": "200Mi"`, `"nodefs.available": "10%"`,
				`"nodefs.inodesFree": "5%"`, `"imagefs.available": "15%"`, `"imagefs.inodesFree": "5%"`)
		})
	}
}
