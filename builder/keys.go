package builder

import (
	"context"
	"errors"

	"github.com/nodebake/nodebake/builder/internal/attestation"
	"github.com/nodebake/nodebake/builder/internal/keyguard"
	"github.com/nodebake/nodebake/builder/internal/secureboot"
	"github.com/nodebake/nodebake/internal/cache/keyscan"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/layers"
)

// signingKeys are what a build signs with. Either may be nil.
type signingKeys struct {
	secureBoot *secureboot.Key
	provenance *attestation.PrivateKey
}

// loadKeys reads the build's keys, and makes sure that they reach neither the cache nor the image.
func (o BuildOptions) loadKeys(ctx context.Context, in layers.Input) (keys signingKeys, err error) {
	if keys.secureBoot, err = secureboot.Load(in.Recipe); err != nil {
		return signingKeys{}, err
	}
	if keys.provenance, err = o.loadProvenanceKey(); err != nil {
		return signingKeys{}, err
	}
	var secrets []keyscan.Secret
	if keys.secureBoot != nil {
		secrets = append(secrets, keyscan.Secret{Name: "secureBoot.key", Key: keys.secureBoot.Key})
	}
	if keys.provenance != nil {
		secrets = append(secrets, keys.provenance.Secret())
	}
	return keys, keyguard.Protect(ctx, in.Fetch.Cache, in.Recipe, secrets)
}

// loadProvenanceKey returns nil if the provenance is not to be signed.
func (o BuildOptions) loadProvenanceKey() (*attestation.PrivateKey, error) {
	if o.ProvenanceKey == "" || o.provenanceKey != nil {
		return o.provenanceKey, nil
	}
	key, err := attestation.LoadPrivateKey(o.ProvenanceKey, o.ProvenancePassword)
	if err == nil {
		return key, nil
	}
	option := usage.ProvenanceKey
	if errors.Is(err, attestation.ErrPassword) {
		option = usage.ProvenancePassword
	}
	return nil, usage.Errorf(option, "read the provenance key: %v", err)
}
