//go:build linux

package gce

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	fakegce "github.com/nodebake/nodebake/internal/fake/gce"
)

// role returns the permissions of a role in the manual.
func role(t *testing.T, title string) []string {
	page, err := os.ReadFile("../../../docs/reference/gce.md")
	cloudtest.Must(t, err)
	_, rest, _ := strings.Cut(string(page), "```yaml\ntitle: "+title+"\n")
	block, _, _ := strings.Cut(rest, "```")
	var r struct {
		Permissions []string `yaml:"includedPermissions"`
	}
	cloudtest.Must(t, yaml.Unmarshal([]byte(block), &r))
	return r.Permissions
}

// checkRole requires that tour need exactly the role's permissions, and that it name each one that it lacks.
func checkRole(t *testing.T, title string, tour func(*world) error) {
	checkRoleAfter(t, title, func(*world) {}, tour)
}

// checkRoleAfter lets prepare use any permission.
func checkRoleAfter(t *testing.T, title string, prepare func(*world), tour func(*world) error) {
	w, permissions := newWorld(t), role(t, title)
	prepare(w)
	w.Permissions()
	cloudtest.Must(t, tour(w))
	if used := w.Permissions(); !slices.Equal(used, permissions) {
		t.Errorf("the calls need %q\nthe page lists %q", used, permissions)
	}
	for _, permission := range permissions {
		t.Run(permission, func(t *testing.T) {
			w := newWorld(t)
			prepare(w)
			w.Deny(permission)
			err := tour(w)
			cloudtest.WantError(t, err, "this needs the permission "+permission)
			if !cloudtest.HasLeftovers(err) {
				wantDenied(t, err, permission)
			}
		})
	}
}

func TestPublishRole(t *testing.T) {
	d := newDisk(t, 1)
	checkRole(t, "nodebake publish", func(w *world) error {
		// The first import fails, and is replaced.
		w.FailInserts(1, 503, "INTERNAL_ERROR", "Internal error.")
		plain := w.options()
		inFamily, copied := plain, plain
		inFamily.Family, copied.Name = "worker", "copy"
		for _, o := range []Options{plain, inFamily, copied} {
			if _, err := w.publish(w.t.Context(), d, o); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestLaunchRole(t *testing.T) {
	checkRole(t, "nodebake launch", func(w *world) error {
		o := w.launchOptions().withEverything()
		w.FailInserts(1, 403, "QUOTA_EXCEEDED", "No.")
		if _, err := w.launch(w.t.Context(), "family/worker", o); client.Status(err) != 403 || !strings.HasSuffix(err.Error(), "No.") {
			return errors.Join(errors.New("want only the quota's error"), err)
		}
		w.AddDisk("etcd", 20)
		if _, err := w.launch(w.t.Context(), "base", o); err != nil {
			return err
		}
		fakegce.Change(w.Cloud, machineID, func(i *fakegce.Instance) { i.Labels[job.RunTag] = client.Abandoned })
		_, err := w.launch(w.t.Context(), "base", o)
		return err
	})
}

func TestListRole(t *testing.T) {
	checkRole(t, "nodebake images list", func(w *world) error {
		w.addFleet()
		_, err := w.catalog().List(w.t.Context(), publish.ListOptions{Common: w.common, Usage: true})
		return err
	})
}

func TestPromoteRole(t *testing.T) {
	checkRole(t, "nodebake images promote", func(w *world) error {
		w.addFleet()
		if err := w.promote(w.t.Context(), "next"); err != nil {
			return err
		}
		return w.promote(w.t.Context(), "current")
	})
}

func TestRetireRole(t *testing.T) {
	checkRole(t, "nodebake images retire", func(w *world) error {
		w.addFleet()
		_, err := w.retire(w.t.Context(), publish.RetireOptions{Keep: 1, Delete: true})
		return err
	})
}

func TestTerminateRole(t *testing.T) {
	checkRoleAfter(t, "nodebake terminate", func(w *world) { w.launchAtRisk() }, func(w *world) error {
		_, err := w.terminate(w.t.Context())
		return err
	})
}
