package account

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/runlog"
)

// DefaultUser gets the SSH keys that name no user.
const DefaultUser = "nodebake"

// Create sets up the accounts, and then does AddPlatformKeys. A user who is in both is set up only once.
func Create(ctx context.Context, h *host.Host, log *runlog.Logger, accounts []Account, platformKeys map[string][]string) error {
	platformKeys = maps.Clone(platformKeys)
	for _, u := range accounts {
		for name, keys := range platformKeys {
			if cmp.Or(name, DefaultUser) == u.Name && len(keys) > 0 {
				u.Keys, u.Sudo = slices.Concat(keys, u.Keys), []string{AllCommands}
				delete(platformKeys, name)
			}
		}
		if err := setUp(ctx, h, log, u); err != nil {
			return fault.New(fault.Account, "set up the user %q: %w", u.Name, err).WithHint("check users in the user data")
		}
	}
	return AddPlatformKeys(ctx, h, log, platformKeys)
}

// AddPlatformKeys gives each user SSH keys and sudo. The user "" is DefaultUser.
// A failure is only a warning: an unusable key must not keep the node from its cluster.
func AddPlatformKeys(ctx context.Context, h *host.Host, log *runlog.Logger, keys map[string][]string) error {
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if len(keys[name]) == 0 {
			continue
		}
		err := setUp(ctx, h, log, Account{Name: cmp.Or(name, DefaultUser), Source: "platform", Keys: keys[name], Sudo: []string{AllCommands}})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			log.Warn("the platform's SSH keys for a user are not installed", "user", name, "error", log.Redact(err.Error()))
		}
	}
	return nil
}

func setUp(ctx context.Context, h *host.Host, log *runlog.Logger, u Account) error {
	if _, exists := lookupUser(h, u.Name); !exists && !h.Running() {
		log.Warn(fmt.Sprintf("the user %q is not created in a directory", u.Name))
		return nil
	}
	return u.ensure(ctx, h)
}
