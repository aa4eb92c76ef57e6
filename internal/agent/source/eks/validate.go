package eks

import (
	"errors"
	"maps"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/systemd"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/pemcerts"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

var (
	// clusterName is wider than EKS's rule, since aws-iam-authenticator also serves other clusters.
	clusterName  = lazyregexp.New(`^[A-Za-z0-9][\w.-]{0,252}$`)
	serviceName  = lazyregexp.New(`^\w[\w:.@-]{0,200}$`)
	variableName = lazyregexp.New(`^[A-Za-z_]\w*$`)
	// searchDomain includes systemd-resolved's routing domains, which start with a tilde.
	searchDomain = lazyregexp.New(`^(~\.|~?[\w-]{1,63}(\.[\w-]{1,63})*\.?)$`)
)

// validator adds the problems of one document's values to those of its shape. It never quotes a value.
type validator struct{ *yamldoc.Result }

// check reports message at field unless ok.
func (v validator) check(ok bool, field, message string) {
	if ok || v.Failed(field) {
		return
	}
	at, _ := v.Locate(field)
	if p := (yamldoc.Problem{Position: at, Field: field, Message: message}); !slices.Contains(v.Problems, p) {
		v.Problems = append(v.Problems, p)
	}
}

func (v validator) document(d document) {
	v.check(d.APIVersion == "" || d.APIVersion == apiVersion, "apiVersion", "want "+apiVersion)
	v.check(d.Kind == "" || d.Kind == kind, "kind", "want "+kind)
	v.cluster(d.Spec.Cluster)
	v.kubelet(d.Spec.Kubelet)
	v.containerd(d.Spec.Containerd)
	v.localStorage(d.Spec.Instance.LocalStorage)
	v.environment(d.Spec.Instance.Environment)
	v.network(d.Spec.Instance.Network)
	v.check(!d.Spec.FeatureGates.FastImagePull, "spec.featureGates.FastImagePull",
		"is not supported: it needs the SOCI snapshotter. Remove it, and bake large images with the recipe's images")
}

func (v validator) cluster(c clusterDetails) {
	v.check(c.Name == "" || clusterName.MatchString(c.Name), "spec.cluster.name", `want the cluster's name, not its ARN: letters, digits, "-" and "_"`)
	if c.APIServerEndpoint != "" {
		u, err := url.Parse(c.APIServerEndpoint)
		v.check(err == nil && u.Scheme == "https" && u.Hostname() != "" && u.User == nil && !strings.ContainsAny(c.APIServerEndpoint, "?# "),
			"spec.cluster.apiServerEndpoint", `want an https:// URL, as "aws eks describe-cluster" prints in endpoint`)
	}
	if c.CertificateAuthority != "" {
		if _, err := pemcerts.Normalize(c.CertificateAuthority); err != nil {
			v.check(false, "spec.cluster.certificateAuthority", err.Error())
		}
	}
	if c.CIDR != "" {
		subnet, err := netip.ParsePrefix(c.CIDR)
		v.check(err == nil && !subnet.Addr().Is4In6(), "spec.cluster.cidr", "want the subnet of the cluster's Services, such as 10.100.0.0/16")
	}
	v.check(!c.EnableOutpost, "spec.cluster.enableOutpost", "local clusters on AWS Outposts are not supported")
}

func (v validator) kubelet(k kubeletOptions) {
	for _, p := range kubeletconfig.Check(toObject(k.Config), "spec.kubelet.config", "") {
		v.check(false, p.Field, p.Message)
	}
	// A value may be an item of its own, after its flag.
	takesValue := false
	for i, item := range k.Flags {
		field := yamldoc.Index("spec.kubelet.flags", i)
		v.check(isText(item), field, "a flag cannot hold a control character")
		for _, word := range systemd.SplitArgs(item) {
			isFlag := strings.HasPrefix(word, "-")
			v.check(isFlag || takesValue, field, "want --NAME=VALUE, with quotes around a value that holds a space")
			takesValue = isFlag && !strings.Contains(word, "=")
		}
	}
	v.check(k.MaxPodsExpression == "", "spec.kubelet.maxPodsExpression", "is not supported; set a number in spec.kubelet.config.maxPods")
}

func (v validator) containerd(c containerdOptions) {
	_, err := containerd.Parse(containerdField, []byte(c.Config))
	if e, ok := errors.AsType[*containerd.Error](err); ok {
		v.check(false, containerdField, "in its TOML, "+e.Err.Error())
	}
	for _, key := range slices.Sorted(maps.Keys(toObject(c.BaseRuntimeSpec))) {
		v.check(slices.Contains(runtimeSpecKeys, key), yamldoc.Key("spec.containerd.baseRuntimeSpec", key),
			"unknown key; the keys here are "+strings.Join(runtimeSpecKeys, ", "))
	}
}

func (v validator) localStorage(s localStorage) {
	const field = "spec.instance.localStorage."
	v.check(s.Strategy == "" || layouts[s.Strategy] != "", field+"strategy", "want RAID0, RAID10 or Mount")
	if s.MountPath != "" {
		// Each file system goes on a numbered directory in it.
		if err := paths.CheckMountPath(path.Join(s.MountPath, "0")); err != nil {
			v.check(false, field+"mountPath", err.Error())
		}
	}
	for i, name := range s.DisabledMounts {
		v.check(slices.Contains(optionalMounts, name), yamldoc.Index(field+"disabledMounts", i), "want one of "+strings.Join(optionalMounts, ", "))
	}
}

func (v validator) environment(e environment) {
	for _, service := range slices.Sorted(maps.Keys(e)) {
		at := yamldoc.Key("spec.instance.environment", service)
		v.check(serviceName.MatchString(service) && !strings.HasSuffix(service, ".service"), at,
			`want "default", or the name of a systemd service without ".service"`)
		for _, name := range slices.Sorted(maps.Keys(e[service])) {
			field, value := yamldoc.Key(at, name), e[service][name]
			v.check(variableName.MatchString(name), field, `want a name of letters, digits and "_" that does not start with a digit`)
			v.check(isText(value), field, "a value cannot hold a control character")
			if slices.Contains([]string{httpProxy, httpsProxy}, strings.ToUpper(name)) && value != "" {
				u, err := url.Parse(proxyURL(value))
				v.check(err == nil && u.Hostname() != "", field, "want a URL such as http://proxy.example.com:3128")
			}
		}
	}
}

func (v validator) network(n networkOptions) {
	for i, server := range n.Nameservers {
		ip, err := netip.ParseAddr(server)
		v.check(err == nil && ip.Zone() == "", yamldoc.Index("spec.instance.network.nameservers", i), "want one IP address")
	}
	for i, domain := range n.Domains {
		v.check(searchDomain.MatchString(domain), yamldoc.Index("spec.instance.network.domains", i), "want one DNS domain, such as example.com")
	}
}

// isText reports whether systemd can pass text to a unit.
func isText(text string) bool { return systemd.ValidateEnvFile("", text) == nil }
