// Package debian is everything in the layers that knows apt or dpkg: it resolves a recipe's packages, configures the image's
// own apt, and reads dpkg's database. Its package install installs them.
// What differs between releases comes from package distro.
package debian

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/spec/distro"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// NewClient returns an apt client for the release's archives and the recipe's repositories.
func NewClient(p plan.Plan, o fetch.Options) (*apt.Client, error) {
	base := p.Recipe.Base
	config := apt.Config{
		Release: p.Release, Arch: base.Arch, Components: base.Components,
		Mirror: base.Mirror, Security: base.Security == nil || *base.Security,
	}
	if p.From != nil {
		var err error
		if config.System, err = ownSources(p, o.Log); err != nil {
			return nil, p.Recipe.Errorf("base.from", "%w", err)
		}
	}
	for i, repo := range base.Repositories {
		key, err := loadKey(p.Recipe, repo.Key)
		if err != nil {
			return nil, p.Recipe.Errorf(plan.Field("base.repositories", i)+".key", "%w", err)
		}
		config.Repositories = append(config.Repositories, apt.Source{
			Name: apt.PublicURL(repo.URL), URL: repo.URL, Suites: []string{repo.Suite}, Components: repo.Components, Key: key,
		})
	}
	return apt.New(config, o), nil
}

func ownSources(p plan.Plan, log *slog.Logger) (*apt.System, error) {
	system, err := apt.ReadSystem(p.From.View, p.Release, p.Recipe.Base.Arch)
	if err != nil {
		return nil, err
	}
	for _, source := range system.Unreachable {
		log.Debug("the base's source " + source + " is on another machine, and is not used")
	}
	if len(system.Sources)+len(p.Recipe.Base.Repositories) == 0 {
		return nil, fmt.Errorf("it has no apt source on a server for %s, from which to add what a node needs; "+
			"give it one, or name one in base.repositories", p.Recipe.Base.Arch)
	}
	return system, nil
}

// loadKey returns a repository's key, which the recipe gives as armored text or as a path.
func loadKey(r *manifests.Recipe, keyOrPath string) (key []byte, err error) {
	key = []byte(keyOrPath)
	if !apt.IsArmored(key) {
		key, err = limit.ReadFile(plan.HostPath(r, keyOrPath))
	}
	if err != nil || !apt.IsArmored(key) {
		return key, err
	}
	// A file that was saved on Windows must work, and give the same lock and image.
	return bytes.ReplaceAll(bytes.TrimPrefix(key, []byte("\ufeff")), []byte("\r"), nil), nil
}

// ImageSources returns the files that configure the image's own apt: the repositories' keys, and last the list of sources.
// An own base keeps its lists, and gains the recipe's repositories.
func ImageSources(config apt.Config) []tree.Entry {
	if config.System != nil {
		return BundleSources(config)
	}
	list, keys := sourcesList(config.PublicSources(), config.Release.KeyringPath)
	return append(keys, tree.NewFile(config.Release.SourcesPath, 0o644, list))
}

// BundleSources returns the files that add the recipe's repositories, but not the distribution's, to a machine's apt.
func BundleSources(config apt.Config) []tree.Entry {
	sources := config.PublicSources()
	sources = sources[len(sources)-len(config.Repositories):]
	if len(sources) == 0 {
		return nil
	}
	list, keys := sourcesList(sources, "")
	return append(keys, tree.NewFile("/etc/apt/sources.list.d/nodebake.sources", 0o644, list))
}

// sourcesList returns a list of sources and the key files that it names. A source without a key gets the keyring.
func sourcesList(sources []apt.Source, keyring string) (list []byte, keys []tree.Entry) {
	paths := make([]string, len(sources))
	for i, s := range sources {
		paths[i] = keyring
		if s.Key != nil {
			paths[i] = fmt.Sprintf("/etc/apt/keyrings/nodebake-%d%s", len(keys), apt.KeyExtension(s.Key))
			keys = append(keys, tree.NewFile(paths[i], 0o644, s.Key))
		}
	}
	return apt.SourcesList(sources, func(i int) string { return paths[i] }), keys
}

// LendSources lets apt in a sandbox of view use the build's passwords, and its mirror unless the recipe has changed the
// image's list of sources. It fills in o, which must have an Input, and returns the environment and the files to add.
func LendSources(ctx context.Context, client *apt.Client, view *tree.View, o *sandbox.Options) (env []string, files []tree.Entry, _ error) {
	loan, err := client.Lend(ctx, sandbox.HostDir)
	if err != nil {
		return nil, nil, err
	}
	o.Files, o.Mounts = loan.Files, loan.Mounts
	env = []string{"APT_CONFIG=" + loan.Config}
	// With a link, a script that copies /etc/apt copies no password.
	if loan.Passwords != "" {
		files = append(files, tree.NewSymlink(apt.PasswordsLink, loan.Passwords))
	}
	if client.Config().System != nil {
		return env, files, lendOwnSources(loan, client.Config().Release, view, o)
	}
	release := client.Config().Release
	baked, _ := sourcesList(client.Config().PublicSources(), release.KeyringPath)
	if current, _ := view.ReadFile(release.SourcesPath); !bytes.Equal(current, baked) {
		return env, files, nil
	}
	list, _ := sourcesList(loan.Sources, release.KeyringPath)
	override := filepath.Join(o.Input, "sources")
	o.Overrides = map[string]string{release.SourcesPath: override}
	return env, files, os.WriteFile(override, list, 0o600)
}

var word = regexp.MustCompile(`\S+`)

// lendOwnSources overrides each list of an own base that names one of the distribution's archives, so that it names the build's mirror.
func lendOwnSources(loan *apt.Loan, release distro.Release, view *tree.View, o *sandbox.Options) error {
	mirrors := map[string]string{}
	for _, s := range loan.Sources {
		if release.HasArchive(s.Name) && s.URL != strings.TrimRight(s.Written, "/") {
			mirrors[s.Written] = s.URL
		}
	}
	o.Overrides = map[string]string{}
	for i, file := range apt.SourceFiles(view) {
		list, err := file.ReadAll()
		if err != nil {
			return err
		}
		lent := word.ReplaceAllStringFunc(string(list), func(w string) string { return cmp.Or(mirrors[w], w) })
		if lent == string(list) {
			continue
		}
		o.Overrides[file.Path] = filepath.Join(o.Input, fmt.Sprint("sources", i))
		if err := os.WriteFile(o.Overrides[file.Path], []byte(lent), 0o600); err != nil {
			return err
		}
	}
	return nil
}
