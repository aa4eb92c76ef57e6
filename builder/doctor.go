package builder

import (
	"context"

	"github.com/nodebake/nodebake/builder/internal/doctor"
)

// HostCheck is the result of one of CheckHost's checks.
type HostCheck = doctor.Check

// CheckHost finds what would keep Build with these options, or Verify's boot, from working on this machine.
// It uses no network, and creates neither the cache nor the output directory.
func CheckHost(ctx context.Context, o BuildOptions) ([]HostCheck, error) {
	cache, cacheErr := cacheDir(o.Cache)
	return doctor.Run(ctx, doctor.Options{
		Agent: o.Agent, Output: o.outputDir(),
		Cache: cache, CacheErr: cacheErr,
		Mirror: o.Mirror, MirrorErr: o.validate(),
	})
}
