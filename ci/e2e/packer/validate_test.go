//go:build e2e

package packer

import (
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/testenv"
)

func TestExamplesAreValid(t *testing.T) {
	p := newProject(t)
	examples := testenv.Path(t, "docs/examples/packer")
	templates, _ := filepath.Glob(examples + "/*/*.pkr.hcl")
	if len(templates) == 0 {
		t.Fatal("there are no examples")
	}
	for _, template := range templates {
		equal(t, template, p.succeeds("validate", filepath.Dir(template)), "The configuration is valid.\n")
	}
	p.succeeds("fmt", "-check", "-diff", "-recursive", examples)
}

func TestValidateReportsEachComponentsFaults(t *testing.T) {
	p := newProject(t)
	p.write("main.pkr.hcl", `source "nodebake" "bad" {
		kubernetes_version = "1.34"
	}
	source "nodebake" "good" {
		image_name         = "good"
		kubernetes_version = "1.34.3"
	}
	source "null" "other" { communicator = "none" }
	build { sources = ["source.nodebake.bad"] }
	build {
		sources = ["source.nodebake.good"]
		post-processor "nodebake-publish" {
			image_name = "n-${build.Digest}"
			aws { share_with = ["all"] }
		}
	}
	build {
		sources = ["source.nodebake.good"]
		provisioner "nodebake" { bundle = "x" }
	}
	build {
		sources = ["source.null.other"]
		provisioner "nodebake" { bundle = "absent.tar.zst" }
	}`)
	mentions(t, p.fails("validate", "."), "image_name: is required", "kubernetes_version: ", `aws.share_with: the account "all"`, "for other builders", "absent.tar.zst")
}
