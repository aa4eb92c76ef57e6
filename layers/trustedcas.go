package layers

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/pemcerts"
	"github.com/nodebake/nodebake/layers/internal/chroot"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/debian/install"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// trustedCAsLayer adds the recipe's certificates to the system's. It runs the distribution's
// own update-ca-certificates, which also makes OpenSSL's links and updates stores such as Java's.
func trustedCAsLayer(r *manifests.Recipe, chroots chroot.Launcher, c *cache.Cache, log *slog.Logger) layer.Steps {
	if len(r.TrustedCAs) == 0 {
		return nil
	}
	return layer.Steps{{Name: layer.TrustedCAs, Needs: layer.Base, Build: func(ctx context.Context, base layer.Stack) (*layer.Layer, error) {
		certs, err := readCAs(r)
		if err != nil {
			return nil, err
		}
		l, err := (&layer.Layer{Name: layer.TrustedCAs, Replaces: true, Volatile: true, TrustedCAs: certs}).With(caFiles(certs)...)
		if err != nil {
			return nil, err
		}
		key := cache.Key("trustedCAs 1", install.CacheVersion, base[0].Digest, tree.Digest(l.Trees...))
		updates, hit, err := tree.Cached(ctx, c, key, func(out *tree.Builder) error {
			return updateCAs(ctx, chroots, layer.Stack{base[0], l}, log, out)
		})
		if err != nil {
			return nil, r.Errorf(layer.TrustedCAs, "%w", err)
		}
		l.Trees, l.CacheHit = append(l.Trees, updates), hit
		return l, nil
	}}}
}

// readCAs returns each of the recipe's certificates once.
func readCAs(r *manifests.Recipe) (all []*x509.Certificate, _ error) {
	for i, item := range r.TrustedCAs {
		certs, err := pemcerts.Load(r.Dir, item)
		if err != nil {
			return nil, r.Errorf(plan.Field(layer.TrustedCAs, i), "%w", err)
		}
		for _, cert := range certs {
			if !slices.ContainsFunc(all, cert.Equal) {
				all = append(all, cert)
			}
		}
	}
	return all, nil
}

// caFiles has a file for each certificate, since OpenSSL links no file that has several. The agent's files have other names.
func caFiles(certs []*x509.Certificate) (files []tree.Entry) {
	for _, cert := range certs {
		name := fmt.Sprintf("%s/recipe-%.8x.crt", paths.LocalCADir, sha256.Sum256(cert.Raw))
		files = append(files, tree.NewFile(name, 0o644, pemcerts.Encode(cert)))
	}
	return files
}

func updateCAs(ctx context.Context, chroots chroot.Launcher, layers layer.Stack, log *slog.Logger, out *tree.Builder) error {
	root, err := chroots.Start(ctx, layers, chroot.Options{})
	if err != nil {
		return err
	}
	defer root.Close()
	update := sandbox.Command{Args: []string{"/usr/sbin/update-ca-certificates"}, Env: root.Env, Shortcuts: true}
	if err := debian.Run(ctx, root.Sandbox, "update-ca-certificates", update, log); err != nil {
		return err
	}
	return root.Changes(ctx, out)
}
