package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/account"
	"github.com/nodebake/nodebake/internal/agent/fault"
)

// defaultUser gets the keys that name no user.
const defaultUser = "nodebake"

// authorizePlatformKeys only warns: a key that cannot be used must not keep the node from its cluster.
func (a *agent) authorizePlatformKeys(ctx context.Context) error {
	if a.fromBundle() {
		return nil
	}
	if a.Target == TargetCloudInit {
		return nil // a printed script cannot look whether it has made a user already, so createUsers sets each up once
	}
	return a.authorizeKeys(ctx, a.facts.SSHKeys)
}

func (a *agent) authorizeKeys(ctx context.Context, byUser map[string][]string) error {
	for _, name := range slices.Sorted(maps.Keys(byUser)) {
		keys := byUser[name]
		if len(keys) == 0 {
			continue
		}
		err := a.ensureAccount(ctx, account.Account{Name: cmp.Or(name, defaultUser), Source: "platform", Keys: keys, Sudo: []string{account.AllCommands}})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			a.Log.Warn("the platform's SSH keys for a user are not installed", "user", name, "error", a.redact(err.Error()))
		}
	}
	return nil
}

func (a *agent) createUsers(ctx context.Context) error {
	var platformKeys map[string][]string
	if a.Target == TargetCloudInit && !a.fromBundle() {
		platformKeys = maps.Clone(a.facts.SSHKeys)
	}
	for _, u := range a.wantedAccounts() {
		for name, keys := range platformKeys {
			if cmp.Or(name, defaultUser) == u.Name && len(keys) > 0 {
				u.Keys, u.Sudo = slices.Concat(keys, u.Keys), []string{account.AllCommands}
				delete(platformKeys, name)
			}
		}
		if err := a.ensureAccount(ctx, u); err != nil {
			return fault.New(fault.Account, "set up the user %q: %w", u.Name, err).WithHint("check users in the user data")
		}
	}
	return a.authorizeKeys(ctx, platformKeys)
}

// restoreHomes sets the users up again where a cloud-config has mounted a disk over
// their keys. They come first all the same, so that one can log in while a disk is awaited.
func (a *agent) restoreHomes(ctx context.Context) error {
	hidesHomes := func(entry []string) bool {
		return len(entry) > 1 && (strings.HasPrefix(entry[1]+"/", "/home/") || strings.HasPrefix(entry[1]+"/", "/root/"))
	}
	if a.input.cloud == nil || !slices.ContainsFunc(a.input.cloud.Mounts, hidesHomes) {
		return nil
	}
	if err := a.authorizePlatformKeys(ctx); err != nil {
		return err
	}
	return a.createUsers(ctx)
}

func (a *agent) wantedAccounts() (all []account.Account) {
	if a.config != nil {
		for _, u := range a.config.Users {
			wanted := account.Account{Name: u.Name, Source: "config", Keys: u.SSHKeys}
			if u.Sudo {
				wanted.Sudo = []string{account.AllCommands}
			}
			all = append(all, wanted)
		}
	}
	cloud := a.input.cloud
	if cloud == nil {
		return all
	}
	for _, u := range cloud.Users {
		wanted := account.Account{
			Name: u.Name, Source: "config", Keys: u.SSHAuthorizedKeys, Sudo: u.Sudo,
			Comment: u.Gecos, Home: u.HomeDir, Shell: u.Shell, Group: u.PrimaryGroup, Groups: u.Groups,
			PasswordHash: u.Passwd, PasswordLocked: u.LockPasswd, Expired: u.Inactive,
		}
		all = append(all, wanted)
	}
	if len(cloud.SSHAuthorizedKeys) > 0 {
		all = append(all, account.Account{Name: defaultUser, Source: "default", Keys: cloud.SSHAuthorizedKeys, Sudo: []string{account.AllCommands}})
	}
	return all
}

func (a *agent) ensureAccount(ctx context.Context, u account.Account) error {
	if !a.Host.Running() && !account.Exists(a.Host, u.Name) {
		a.Log.Warn(fmt.Sprintf("the user %q is not created in a folder", u.Name))
		return nil
	}
	return u.Ensure(ctx, a.Host, a.Host.DryRun() || a.Target != "")
}
