package builder

import (
	"errors"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/imagetest"
	"github.com/nodebake/nodebake/internal/usage"
)

func TestInvalidOptionsAreUsageErrors(t *testing.T) {
	const repository = "registry.test/cache"
	for name, c := range map[string]struct {
		options BuildOptions
		want    Option
	}{
		"no mirror":        {BuildOptions{Options: Options{MirrorOnly: true}}, usage.Mirror},
		"a missing mirror": {BuildOptions{Options: Options{Mirror: t.TempDir() + "/typo"}}, usage.Mirror},
		"a bad source":     {BuildOptions{Shared: SharedCache{From: []string{"Not A Repository"}}}, usage.SharedFrom},
		"a bad target":     {BuildOptions{Shared: SharedCache{To: "Not A Repository"}}, usage.SharedTo},
		"a bad layer":      {BuildOptions{Shared: SharedCache{To: repository, Layers: []string{"files"}}}, usage.SharedLayers},
		"sharing offline":  {BuildOptions{Options: Options{Offline: true}, Shared: SharedCache{To: repository}}, usage.Offline},
	} {
		err := c.options.Validate()
		if invalid, ok := errors.AsType[*UsageError](err); !ok || invalid.Option != c.want {
			t.Errorf("%s: got %v, want a usage error for %s", name, err, c.want)
		}
	}
}

func TestBuildFailuresHaveAKindAndAnOption(t *testing.T) {
	p := newProject(t)
	t.Setenv("PATH", t.TempDir())
	for _, c := range []struct {
		edit   func(*BuildOptions)
		want   error
		option Option
	}{
		{func(o *BuildOptions) { o.Agent = "" }, ErrNoAgent, usage.Agent},
		{func(o *BuildOptions) { o.Locked, o.LockFile = true, p.path("missing.lock") }, ErrNoLock, usage.Locked},
		{func(o *BuildOptions) { o.Locked = true }, ErrLockOutdated, usage.Locked},
		{func(*BuildOptions) {}, ErrDownloadForbidden, usage.Mirror},
	} {
		o := BuildOptions{Options: p.options(), Output: t.TempDir(), Agent: p.path("vendor.asc")}
		c.edit(&o)
		_, err := Build(t.Context(), p.recipe("images+=registry.test/new:1", "secureBoot=null"), o)
		if option, _ := OptionOf(err); option != c.option || !errors.Is(err, c.want) {
			t.Errorf("got %v for the option %q, want %q for %q", err, option, c.want, c.option)
		}
	}
}

func TestVerifyTellsAFailedCheckFromAnInvalidRequest(t *testing.T) {
	image := imagetest.WithSecret(t, 224<<20, 1)
	if checks, err := Verify(t.Context(), image, VerifyOptions{}); !errors.Is(err, ErrCheckFailed) || checks[len(checks)-1].OK {
		t.Errorf("with a secret: got %v", err)
	}
	if _, err := Verify(t.Context(), image, VerifyOptions{AllowSecrets: []string{"/root"}}); err != nil {
		t.Errorf("with the secret allowed: %v", err)
	}
	for option, o := range map[Option]VerifyOptions{
		usage.AllowSecrets: {AllowSecrets: []string{"root"}},
		usage.Certificate:  {Certificate: image},
	} {
		_, err := Verify(t.Context(), image, o)
		if invalid, ok := errors.AsType[*UsageError](err); !ok || invalid.Option != option {
			t.Errorf("got %v, want a usage error for %s", err, option)
		}
	}
}
