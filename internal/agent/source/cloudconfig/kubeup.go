package cloudconfig

// InstallsKubeUp reports whether text is the cloud-config that Kubernetes' scripts for GCE send beside kube-env.
func InstallsKubeUp(text string) bool {
	c, _, err := Parse(text)
	return err == nil && c.Writes("/etc/systemd/system/kube-node-installation.service")
}
