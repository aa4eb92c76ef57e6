package manifests

import (
	"bytes"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/schemagen"
)

var update = flag.Bool("update", false, "write the files in schema/ again")

// schemaRules takes from the checks what a schema can say too. A pattern also
// allows the spellings that setDefaults mends before those checks see them.
func schemaRules() map[string]schemagen.Rule {
	type rule = schemagen.Rule
	one := func(word string) rule { return rule{Enum: []string{word}} }
	hex := func(digits string) rule { return rule{Pattern: "^[0-9A-Fa-f]{" + digits + "}$"} }
	withV := func(pattern string) string { return "^v?" + strings.TrimPrefix(pattern, "^") }
	version, mode, unit := rule{Pattern: withV(kubernetesVersion.String())}, rule{Pattern: modePattern.String()}, rule{Pattern: unitName.String()}
	fullVersion := rule{Pattern: strings.TrimSuffix(version.Pattern, "?$") + "$"}
	name, absolute := rule{Pattern: fileName.String()}, rule{Pattern: "^/"}
	release := rule{Pattern: "^(" + VersionAuto + "|" + VersionDistro + ")$|" + withV(releaseVersion.String()), Examples: []string{VersionAuto, VersionDistro}}
	return map[string]rule{
		"Recipe.APIVersion": one(APIVersion), "Recipe.Kind": one(KindImage),
		"NodeConfig.APIVersion": one(APIVersion), "NodeConfig.Kind": one(KindNode),
		"Lock.APIVersion": one(APIVersion), "Lock.Kind": one(KindLock),
		"Manifest.APIVersion": one(APIVersion), "Manifest.Kind": one(KindManifest),

		"recipeFile.Extends": {Examples: strings.Fields(stockPrefix + strings.Join(StockNames(), " "+stockPrefix))},
		"Recipe.Name":        name,
		"Recipe.Formats":     {Enum: Formats()},
		"Base.Distro":        one(defaultDistro),
		"Base.Release":       one(defaultRelease),
		"Base.Arch":          one(defaultArch),
		"Base.Components":    {Pattern: aptComponent.String(), Examples: []string{"main", "contrib", "non-free", "non-free-firmware"}},
		"Base.KernelArgs":    {Pattern: kernelArg.String()},
		"Repository.Suite":   {Pattern: aptSuite.String()},
		"Release.Version":    release,
		"Containerd.Version": release,

		"Kubernetes.Version":             fullVersion,
		"Kubernetes.ExtraVersions":       fullVersion,
		"CredentialProvider.Name":        name,
		"CredentialProvider.MatchImages": {Pattern: imagePattern.String()},
		"Download.SHA256":                hex("64"),
		"Download.SHA512":                hex("128"),
		"Download.SHA1":                  hex("40"),
		"File.Path":                      absolute,
		"File.Mode":                      mode,
		"Script.Needs":                   {Enum: scriptLayers()},
		"Units.Enable":                   unit,
		"Units.Mask":                     unit,
		"Feature.Units":                  unit,
		"Feature.Modules":                {Pattern: moduleName.String()},
		"Hardware.PCIVendor":             {Pattern: "^(0[xX])?[0-9A-Fa-f]{4}$"},
		"Disk.Size":                      {Pattern: "^" + sizeAuto + "$|" + sizePattern.String(), Examples: []string{sizeAuto, "8GiB"}},
		"Disk.Mode":                      {Enum: diskModes()},

		"NodeConfig.Role":        {Enum: roles()},
		"NodeConfig.Features":    {Pattern: featureName.String()},
		"NodeKubernetes.Version": version,
		"Node.Name":              {Pattern: strings.ReplaceAll(dnsName.String(), "a-z", "A-Za-z")},
		"Node.CloudProvider":     {Enum: cloudProviders()},
		"Kubelet.Flags":          {Pattern: kubeletFlag.String()},
		"Bond.Mode":              {Enum: bondModes()},
		"Bond.HashPolicy":        {Enum: bondHashPolicies()},
		"Bond.LACPRate":          {Enum: lacpRates()},
		"Ephemeral.Disks":        {Pattern: "^" + DisksAuto + "$|^/dev/", Examples: []string{DisksAuto}},
		"Ephemeral.Layout":       {Enum: layouts()},
		"Ephemeral.Filesystem":   {Enum: fileSystems()},
		"Ephemeral.Move":         {Enum: movableFolders()},
		"User.Name":              {Pattern: loginName.String()},
		"NodeFile.Path":          absolute,
		"NodeFile.Mode":          mode,
		"Bundle.SHA256":          hex("64"),

		"LockedImage.Digest":    {Pattern: lockDigest.String()},
		"LockedDownload.SHA256": {Pattern: strings.Replace(lockDigest.String(), "sha256:", "", 1)},
		"LockedPackage.SHA256":  {Pattern: strings.Replace(lockDigest.String(), "sha256:", "", 1)},
	}
}

func TestSchemasAreCurrent(t *testing.T) {
	comments, err := schemagen.ReadComments(".")
	if err != nil {
		t.Fatal(err)
	}
	g := schemagen.Generator{Comments: comments, Rules: schemaRules()}
	documents := map[string]schemagen.Document{
		"recipe":      {Title: "nodebake recipe", Type: reflect.TypeFor[recipeFile](), Handwritten: true, Partial: true},
		"node-config": {Title: "nodebake node config", Type: reflect.TypeFor[NodeConfig](), Handwritten: true},
		"lock":        {Title: "nodebake lock", Type: reflect.TypeFor[Lock]()},
		"manifest":    {Title: "nodebake manifest", Type: reflect.TypeFor[Manifest]()},
	}
	for _, name := range SchemaNames() {
		want, err := g.Generate(documents[name])
		if err == nil && *update {
			err = os.WriteFile("schema/"+name+".json", want, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := Schema(name); !*update && !bytes.Equal(got, want) {
			t.Errorf("schema/%s.json is stale; run \"make generate\"", name)
		}
	}
	if unused := g.Unused(); len(unused) > 0 {
		t.Errorf("these rules name no field: %v", unused)
	}
}
