//go:build linux

package azure

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

// documentedRole returns the permissions of a role in docs/reference/azure.md.
func documentedRole(t *testing.T, name string) []string {
	page, err := os.ReadFile("../../../docs/reference/azure.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?s)```json\n(.*?)```").FindAllSubmatch(page, -1) {
		var role struct {
			Name                 string
			Actions, DataActions []string
		}
		if err := json.Unmarshal(block[1], &role); err != nil {
			t.Fatal(err)
		}
		if role.Name == name {
			return slices.Concat(role.Actions, role.DataActions)
		}
	}
	t.Fatalf("the page has no role %q", name)
	return nil
}

func TestLifecyclePermissions(t *testing.T) {
	list := func(usage bool) func(*world) func(context.Context) error {
		return func(w *world) func(context.Context) error {
			w.addFleet()
			return func(ctx context.Context) error {
				_, err := w.catalog().List(ctx, publish.ListOptions{Common: w.common(), Usage: usage})
				return err
			}
		}
	}
	all := lifecycles(t)
	for name, c := range map[string]struct {
		prepare func(*world) func(context.Context) error
		roles   []string
	}{
		"list":         {list(false), []string{"list"}},
		"list --usage": {list(true), []string{"list", "usage"}},
		"rollback":     {all["rollback"].prepare, []string{"promote"}},
		"deprecate":    {all["deprecate"].prepare, []string{"list", "usage", "promote"}},
		"delete":       {all["delete"].prepare, []string{"list", "usage", "delete"}},
		"terminate":    {all["terminate"].prepare, []string{"terminate"}},
	} {
		var want []string
		for _, role := range c.roles {
			want = append(want, documentedRole(t, "nodebake "+role)...)
		}
		slices.Sort(want)
		want = slices.Compact(want)
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			run := c.prepare(w)
			w.Permissions()
			cloudtest.Must(t, run(t.Context()))
			if got := w.Permissions(); !slices.Equal(got, want) {
				t.Errorf("the calls need\n%s\nand the page lists\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
		for _, permission := range want {
			t.Run(name+" without "+permission, func(t *testing.T) {
				w := newWorld(t)
				run := c.prepare(w)
				w.Deny(permission)
				cloudtest.WantError(t, run(t.Context()), "this needs the permission "+permission)
			})
		}
	}
}

func TestPermissions(t *testing.T) {
	for name, prepare := range scenarios(t) {
		want := documentedRole(t, "nodebake publish")
		switch name {
		case "blob":
			want = slices.DeleteFunc(want, func(p string) bool { return strings.Contains(p, "/disks/") || strings.Contains(p, "/diskOperations/") })
			want = append(want, documentedRole(t, "nodebake page blob")...)
		case "signed":
			want = append(want, documentedRole(t, "nodebake managed image")...)
		case "launch":
			want = documentedRole(t, "nodebake launch")
		}
		// A run that fails at its end removes all that it can make.
		failLast := func(w *world) {
			w.Fail("versions", "BadRequest")
			w.Fail("virtualMachines", "BadRequest")
		}
		// An interface goes with its machine, and needs removing only if there was none.
		refuseMachine := func(w *world) {
			w.Faults.Set(faults.Times(1, request(http.MethodPut, "virtualMachines"), faults.Reply(http.StatusBadRequest, `{"error":{"code":"BadRequest"}}`)))
		}
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			run, check := prepare(w)
			w.Permissions()
			failLast(w)
			cloudtest.WantError(t, run(t.Context()), "BadRequest")
			if name == "launch" {
				refuseMachine(w)
				cloudtest.WantError(t, run(t.Context()), "BadRequest")
			}
			if err := run(t.Context()); err != nil {
				t.Fatal(err)
			}
			check()
			if got := w.Permissions(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Errorf("the calls need\n%s\nand the page lists\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
		for _, permission := range want {
			t.Run(name+" without "+permission, func(t *testing.T) {
				w := newWorld(t)
				run, _ := prepare(w)
				start := w.Billable()
				w.Deny(permission)
				removes := strings.HasSuffix(permission, "/delete")
				if strings.HasSuffix(permission, "networkInterfaces/delete") {
					refuseMachine(w)
				} else if removes {
					failLast(w)
				}
				err := run(t.Context())
				// Only the removal of stale blobs reads blobs.
				if strings.HasSuffix(permission, "/blobs/read") {
					if err != nil || !strings.Contains(w.log.String(), permission) {
						t.Errorf("got %v, and the log %s", err, w.log.String())
					}
					return
				}
				cloudtest.WantError(t, err, "to perform ", "this needs the permission "+permission)
				if refused, ok := errors.AsType[*publish.APIError](err); !ok || !removes && refused.Permission != permission {
					t.Errorf("got %#v", refused)
				}
				left := slices.DeleteFunc(w.Billable(), func(id string) bool { return slices.Contains(start, id) || id == bootDiskID })
				// Without polling, a run cannot learn that a removal has ended.
				polls := strings.Contains(permission, "/locations/")
				cloudtest.WantError(t, err, left...)
				if len(left) == 0 && !polls && cloudtest.HasLeftovers(err) {
					t.Errorf("nothing is left, and the error is %v", err)
				}
			})
		}
	}
}
