// Command packer-plugin-nodebake gives Packer the builder nodebake, the
// post-processor nodebake-publish and the provisioner nodebake.
package main

import (
	"fmt"
	"os"

	"github.com/hashicorp/packer-plugin-sdk/plugin"
	sdkversion "github.com/hashicorp/packer-plugin-sdk/version"

	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/builder"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/postprocessor"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/provisioner"
	"github.com/nodebake/nodebake/internal/version"
)

func main() {
	if err := components().Run(); err != nil {
		fmt.Fprintln(os.Stderr, "packer-plugin-nodebake:", err)
		os.Exit(1)
	}
}

func components() *plugin.Set {
	set := plugin.NewSet()
	set.SetVersion(sdkversion.InitializePluginVersion(version.Release(), ""))
	set.RegisterBuilder(plugin.DEFAULT_NAME, redactedBuilder{&builder.Builder{}})
	set.RegisterPostProcessor("publish", redactedPostProcessor{&postprocessor.PostProcessor{}})
	set.RegisterProvisioner(plugin.DEFAULT_NAME, redactedProvisioner{&provisioner.Provisioner{}})
	return set
}
