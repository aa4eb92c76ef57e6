package layers

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

const mounterFlag = "experimental-mounter-path"

func kubernetesPrograms() []string { return []string{"kubelet", "kubeadm", "kubectl"} }

// kubernetesVersions lists the versions to bake, the default one first.
func (b *baker) kubernetesVersions() []string {
	return append([]string{b.recipe.Kubernetes.Version}, b.recipe.Kubernetes.ExtraVersions...)
}

// kubernetesDownload describes one program of the i-th version.
func (b *baker) kubernetesDownload(i int, program string) download {
	version := b.kubernetesVersions()[i]
	url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/linux/%s/%s", version, b.recipe.Base.Arch, program)
	return download{
		name: program, version: version, part: "kubernetes", field: versionField(i),
		Download: manifests.Download{URLs: []string{url}, ChecksumURL: url + ".sha256"},
	}
}

func versionField(i int) string {
	if i == 0 {
		return "kubernetes.version"
	}
	return fmt.Sprintf("kubernetes.extraVersions[%d]", i-1)
}

// kubernetesDownloads lists the programs of every version, the credential providers, and the tools that the lock has.
func (b *baker) kubernetesDownloads() (all []download) {
	for i := range b.kubernetesVersions() {
		for _, program := range kubernetesPrograms() {
			all = append(all, b.kubernetesDownload(i, program))
		}
	}
	for i, p := range b.recipe.Kubernetes.CredentialProviders {
		all = append(all, download{name: p.Name, part: "kubernetes", field: fmt.Sprintf("kubernetes.credentialProviders[%d]", i), Download: p.Download})
	}
	return append(all, b.pinnedTools()...)
}

// kubernetes is each version's programs, the credential providers, and kubelet's unit and settings.
func (b *baker) kubernetes(ctx context.Context, _ stack) (*layer, error) {
	downloads := b.kubernetesDownloads()
	l := &layer{trees: make([]*tree.Tree, len(downloads)), components: make([]component, len(downloads))}
	hits := make([]bool, len(downloads))
	err := eachOf(ctx, downloads, func(ctx context.Context, i int, d download) (err error) {
		c := component{name: d.name, version: d.version, path: path.Join(paths.KubernetesDir, d.version, d.name)}
		switch t, isTool := findTool(d); {
		case isTool:
			c.path = path.Join(toolDir, d.name)
			l.trees[i], hits[i], err = b.tool(ctx, t, d)
		case d.version == "":
			pin, _ := findDownload(b.lock, d)
			c.version, c.path = "sha256:"+pin.SHA256, path.Join(paths.CredentialProviderDir, d.name)
			l.trees[i], hits[i], err = b.program(ctx, d, c.path)
		case d.name == "kubelet":
			l.trees[i], hits[i], err = b.kubelet(ctx, d, c.path)
		default:
			l.trees[i], hits[i], err = b.program(ctx, d, c.path)
		}
		l.components[i] = c
		return err
	})
	if err != nil {
		return nil, err
	}
	l.cached = allHit(hits)
	entries := append(assetFiles("kubernetes.d"),
		tree.NewDir(paths.StaticPodDir, 0o755),
		tree.NewSymlink(paths.KubernetesLink, path.Join(paths.KubernetesDir, b.recipe.Kubernetes.Version)),
	)
	for _, program := range kubernetesPrograms() {
		entries = append(entries, tree.NewSymlink("/usr/bin/"+program, path.Join(paths.KubernetesLink, program)))
	}
	if providers := b.recipe.Kubernetes.CredentialProviders; len(providers) > 0 {
		config, err := credentialProviderConfig(providers)
		if err != nil {
			return nil, err
		}
		entries = append(entries, tree.NewFile(paths.CredentialProviderConfig, 0o644, config))
	}
	return l.with(entries...)
}

// kubelet is program, with a check: the flag that the mounter depends on is deprecated, and will go one day.
func (b *baker) kubelet(ctx context.Context, d download, p string) (*tree.Tree, bool, error) {
	t, hit, err := b.fromDownload(ctx, d, "kubelet "+p, func(_ context.Context, out *tree.Builder, f *os.File) error {
		search := &searcher{want: []byte(mounterFlag)}
		err := out.AddFile(tree.Entry{Path: p, Mode: 0o755}, io.TeeReader(f, search))
		if search.found {
			out.Note = search.want
		}
		return err
	})
	if err == nil && b.recipe.Mounter && string(t.Note) != mounterFlag {
		err = b.recipe.Errorf("mounter", "kubelet %s has no --%s; set mounter to false and add nfs-common or cifs-utils to base.packages", d.version, mounterFlag)
	}
	return t, hit, err
}

// searcher is a writer that looks for some bytes in what passes through it.
type searcher struct {
	want, window []byte
	found        bool
}

func (s *searcher) Write(p []byte) (int, error) {
	if !s.found {
		s.window = append(s.window, p...)
		s.found = bytes.Contains(s.window, s.want)
		s.window = append(s.window[:0], s.window[max(0, len(s.window)-len(s.want)):]...)
	}
	return len(p), nil
}

// credentialProviderConfig renders kubelet's CredentialProviderConfig as JSON, which is YAML too.
func credentialProviderConfig(providers []manifests.CredentialProvider) ([]byte, error) {
	type provider struct {
		Name                 string   `json:"name"`
		APIVersion           string   `json:"apiVersion"`
		MatchImages          []string `json:"matchImages"`
		DefaultCacheDuration string   `json:"defaultCacheDuration"`
		Args                 []string `json:"args,omitempty"`
	}
	config := struct {
		APIVersion string     `json:"apiVersion"`
		Kind       string     `json:"kind"`
		Providers  []provider `json:"providers"`
	}{APIVersion: "kubelet.config.k8s.io/v1", Kind: "CredentialProviderConfig"}
	for _, p := range providers {
		if p.CacheDuration == "" {
			p.CacheDuration = "5m"
		}
		config.Providers = append(config.Providers, provider{p.Name, "credentialprovider.kubelet.k8s.io/v1", p.MatchImages, p.CacheDuration, p.Args})
	}
	return yamldoc.JSON(config)
}
