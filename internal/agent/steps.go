package agent

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/source/dialect"
)

// steps is every step, in order. Their names are in the status and in docs/reference/agent.md.
var steps = []step{
	{"bundle", provision, always, (*run).installBundle},
	{"manifest", provision | restore, always, (*run).loadImage},
	{"recall", restore, always, (*run).loadState},
	{"platform", provision | restore, always, (*run).detectPlatform},
	// Before there is an account or a pod to read it.
	{"hide-user-data", provision | restore | runningOnly, always, (*run).hideUserData},
	// A later step may wait for ever, and then one must be able to log in. While provisioning, "user-data" does this.
	{"primary-nic", restore, always, (*run).selectPrimaryNIC},
	// Nothing before "config" may depend on valid user data: it is how one logs in when that is broken.
	{"seed-network", provision, always, (*run).applySeedNetwork},
	{"user-data", provision, always, (*run).fetchUserData},
	{"facts", provision, always, (*run).fetchMetadata},
	{"platform-keys", provision, always, (*run).addPlatformKeys},
	{"report-ready", provision, always, (*run).reportReady},
	{"config", provision, always, (*run).parseUserData},
	{"hide-config", provision | runningOnly, always, (*run).hideOwnConfig},
	{"supported", provision, always, (*run).checkSupported},
	{"sealed", provision, always, (*run).checkSealedFiles},
	// What needs no network comes first, to run while that comes up.
	{"interfaces", provision, managesHost, (*run).configureInterfaces},
	{"clock", provision | idle, always, (*run).configureClock},
	{"kubernetes", provision, always, (*run).selectKubernetes},
	{"wait-on-network", provision | runningOnly, always, (*run).awaitFamilies},
	{"boot-hostname", provision, always, (*run).setBootHostname},
	{"bootcmd", provision | restore, always, (*run).runBootScripts},
	{"early-files", provision, always, (*run).writeEarlyFiles},
	{"users", provision, always, (*run).createUsers},
	{"files", provision, managesHost, (*run).writeFiles},
	{"trust", provision, always, (*run).trustCAs},
	{"registries", provision, managesHost, (*run).configureRegistries},
	{"settings", provision, always, (*run).applySettings},
	{"services", provision, always, (*run).startAudit},
	{"features", provision | restore, always, (*run).enableFeatures},
	{"storage", provision | restore, always, (*run).prepareDisks},
	{"mounted-homes", provision, always, (*run).recreateHomes},
	{"feature-units", provision | restore, always, (*run).startFeatureUnits},
	{"network", provision | restore | idle, always, (*run).waitForAddresses},
	{"dns", provision | restore, always, (*run).configurePodDNS},
	{"pod-metadata", provision | restore | idle, always, (*run).guardMetadata},
	{"hostname", provision | idle, always, (*run).setHostname},
	{"proxy", provision | restore, managesHost, (*run).configureProxy},
	{"discovery", provision, managesCredentials, (*run).discoverCluster},
	{"ip-families", provision, managesCredentials, (*run).matchIPFamilies},
	// After discovery: with these routes, a load balancer's address leads only to this machine.
	{"routes", provision | restore | idle, always, (*run).startRoutesEarly},
	{"kubelet-config", provision, managesKubelet, (*run).writeKubeletConfig},
	{"credentials", provision, managesCredentials, (*run).writeCredentials},
	{"cni", provision, managesKubelet, (*run).writeBridge},
	{"mounter", provision | restore | runningOnly, always, (*run).prepareMounter},
	{"before-kubelet", provision, managesKubelet, (*run).runHooksBeforeKubelet},
	{"containerd", provision | runningOnly, managesKubelet, (*run).validateContainerd},
	{"kubelet", provision | restore, managesKubelet, (*run).startKubelet},
	{"kubeadm", provision | runningOnly, managesCredentials, (*run).runKubeadm},
	{"cloud-config", provision, not(managesKubelet), (*run).startAndWaitForJoin},
	{"join", provision | runningOnly, managesKubelet, (*run).waitForJoin},
	{"member-routes", provision | runningOnly, always, (*run).startRoutesLate},
	{"addons", provision | runningOnly, managesCredentials, (*run).applyAddons},
	{"after-kubelet", provision | runningOnly, managesKubelet, (*run).runHooksAfterKubelet},
	{"kubelet-files", provision | runningOnly, always, (*run).keepKubeletFiles},
	{"remove-token", provision | runningOnly, always, (*run).removeToken},
	{"cloud-init", provision | idle | runningOnly, always, (*run).waitForCloudInit},
	{"baseline", provision | runningOnly, always, (*run).requestBaseline},
	{"complete", provision | runningOnly, always, (*run).saveState},
	// Only now: until then, a run that is killed needs the token again.
	{"scrub-user-data", provision | restore | runningOnly, always, (*run).scrubUserData},
	{"boot-scripts", provision | restore | idle | runningOnly, always, (*run).runLateScripts},
	{"cleanup", provision | restore | runningOnly, always, (*run).startCleanup},
	{"power-state", provision | restore | runningOnly, always, (*run).changePowerState},
	{"reboot", provision | restore | runningOnly, always, (*run).rebootOnce},
}

type step struct {
	name  string
	modes mode
	// when limits the step to some configs while provisioning. Later boots do not ask it.
	when condition
	run  func(*run, context.Context) error
}

// mode is a kind of run, or a set of them.
type mode int

const (
	// provision is every run until one succeeds.
	provision mode = 1 << iota
	// restore is every run after that: it brings back what a reboot loses.
	restore
	// idle is what provision turns into when there is no config.
	idle
	// superseded is what idle turns into when another run has taken over. It has no steps.
	superseded
	// runningOnly is no kind of run. It marks a step that is skipped when the root is a directory.
	runningOnly
)

type condition func(dialect.Scope) bool

func always(dialect.Scope) bool               { return true }
func managesHost(s dialect.Scope) bool        { return s.Host }
func managesCredentials(s dialect.Scope) bool { return s.Credentials }
func managesKubelet(s dialect.Scope) bool     { return s.Kubelet }
func not(c condition) condition               { return func(s dialect.Scope) bool { return !c(s) } }

func (r *run) includes(s step) bool {
	if s.modes&r.mode == 0 || s.modes&runningOnly != 0 && !r.host.Running() {
		return false
	}
	return r.mode != provision || s.when(r.config.Manages)
}
