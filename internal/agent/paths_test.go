package agent

// These are spelled out, and not taken from the packages that write them, because
// units, docs and nodes that an earlier release provisioned all depend on them.
const (
	runDir            = "/run/nodebake"
	kubeletEnv        = runDir + "/kubelet.env"
	kubeletRuntimeDir = runDir + "/kubelet"
	kubeletStartEnv   = runDir + "/kubelet/flags.env"
	podResolvConf     = runDir + "/resolv.conf"
	routesEnv         = runDir + "/routes.env"
	storageReady      = runDir + "/storage.ready"
	hookInfoFile      = runDir + "/facts.json"

	cleanupPlan       = "/var/lib/nodebake/cleanup.json"
	hookDir           = "/var/lib/nodebake/hooks"
	kubeadmBegun      = "/var/lib/nodebake/kubeadm.begun"
	kubeadmConfigFile = "/var/lib/nodebake/kubeadm.yaml"
	kubeadmDone       = "/var/lib/nodebake/kubeadm.done"
	runcmdStateFile   = "/var/lib/nodebake/cloud-config/runcmd.json"

	kubeletDir          = "/var/lib/kubelet"
	kubeletCert         = kubeletDir + "/pki/kubelet-client-current.pem"
	kubeletConfigFile   = kubeletDir + "/config.yaml"
	kubeadmFlagsFile    = kubeletDir + "/kubeadm-flags.env"
	pkiDir              = "/etc/kubernetes/pki"
	caFile              = pkiDir + "/ca.crt"
	adminKubeconfig     = "/etc/kubernetes/admin.conf"
	bootstrapKubeconfig = "/etc/kubernetes/bootstrap-kubelet.conf"
	rootKubeconfig      = "/root/.kube/config"
	successFile         = "/run/cluster-api/bootstrap-success.complete"

	auditRulesFile     = "/etc/audit/rules.d/70-nodebake.rules"
	caBundle           = "/etc/ssl/certs/ca-certificates.crt"
	localCAs           = "/usr/local/share/ca-certificates"
	chronyDropIn       = "/etc/systemd/system/chrony.service.d/nodebake.conf"
	chronyRefclock     = "/etc/chrony/conf.d/nodebake.conf"
	chronySources      = "/etc/chrony/sources.d/nodebake.sources"
	timesyncdDropIn    = "/etc/systemd/timesyncd.conf.d/nodebake.conf"
	proxyEnvFile       = "/etc/nodebake/proxy.env"
	hostResolvConf     = "/etc/resolv.conf"
	resolvedDropIn     = "/etc/systemd/resolved.conf.d/50-nodebake.conf"
	resolvedUpstream   = "/run/systemd/resolve/resolv.conf"
	primaryNetworkFile = "/usr/lib/systemd/network/80-nodebake-primary.network"

	routesUnit = "nodebake-routes.service"
)
