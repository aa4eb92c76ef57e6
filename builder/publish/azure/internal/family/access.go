package family

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
)

// role is what one of the caller's role assignments allows.
type role struct {
	Actions    []string `json:"actions"`
	NotActions []string `json:"notActions"`
}

func (r role) allows(action string) bool {
	matches := func(pattern string) bool {
		return regexp.MustCompile(`(?i)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `$`).MatchString(action)
	}
	return slices.ContainsFunc(r.Actions, matches) && !slices.ContainsFunc(r.NotActions, matches)
}

type rolePage struct {
	Roles []role `json:"value"`
	Next  string `json:"nextLink"`
}

// requireAccess fails unless the caller has permissions on a whole subscription. Resource Manager
// leaves out of a list what the caller may not read, and gives no sign of it.
func requireAccess(ctx context.Context, c *client.Client, subscription string, actions ...string) error {
	first := c.Manager.Endpoint() + "/subscriptions/" + subscription +
		"/providers/Microsoft.Authorization/permissions?api-version=" + client.AccessAPI
	pages, err := client.List(ctx, c, "read the permissions on "+subscription, func() *runtime.Pager[rolePage] {
		return runtime.NewPager(runtime.PagingHandler[rolePage]{
			More: func(page rolePage) bool { return page.Next != "" },
			Fetcher: func(ctx context.Context, previous *rolePage) (rolePage, error) {
				if previous == nil {
					return client.GetJSON[rolePage](ctx, c, first)
				}
				return client.GetJSON[rolePage](ctx, c, previous.Next)
			},
		})
	})
	if err != nil {
		return err
	}
	var roles []role
	for _, page := range pages {
		roles = append(roles, page.Roles...)
	}
	for _, action := range actions {
		if !slices.ContainsFunc(roles, func(r role) bool { return r.allows(action) }) {
			return &publish.APIError{
				Action: "find what uses the images", Permission: action,
				Message: "Azure lists all machines and scale sets only for a role that is assigned on the whole subscription " + subscription,
			}
		}
	}
	return nil
}
