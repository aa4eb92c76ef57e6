package main

// examples returns the lines that end a command's --help.
func examples(command string) string {
	return "\nExamples:\n" + map[string]string{
		"": "  nodebake-agent status --wait\n" +
			"  nodebake-agent logs\n",
		"run": "  nodebake-agent run --config node.yaml --dry-run\n" +
			"  nodebake-agent run --platform local --config node.yaml --retries 3\n",
		"install": "  nodebake-agent install --bundle worker.bundle.tar.zst\n",
		"status": "  nodebake-agent status --wait\n" +
			"  nodebake-agent status --json\n",
		"check": "  nodebake-agent check\n" +
			"  nodebake-agent check --quick --ignore '/etc/cni/*' --json\n",
		"logs":              "  nodebake-agent logs --output /var/tmp/node.tar.gz\n",
		"watchdog":          "  nodebake-agent watchdog --patience 2m\n",
		"cleanup":           "  nodebake-agent cleanup --dry-run\n",
		"kubelet-flags":     "  nodebake-agent kubelet-flags\n",
		"containerd-config": "  nodebake-agent containerd-config --check\n",
		"routes":            "  nodebake-agent routes --platform gce\n",
	}[command]
}
