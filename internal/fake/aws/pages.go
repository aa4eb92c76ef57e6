package aws

import (
	"fmt"
	"slices"
)

// pageItems is the most that a page has, whatever the request allows.
const pageItems = 3

// page returns part of a list, and the token of the rest. A list of several pages starts with an empty one.
func page[T any](c *Cloud, q *request, token string, list func() ([]T, error)) (items []T, next string, err error) {
	var rest []T
	if token == "" {
		if rest, err = list(); err != nil || len(rest) <= pageItems {
			return rest, "", err
		}
	} else {
		stored, ok := c.pages[q.region+q.action+token].([]T)
		if !ok {
			return nil, "", badRequest("InvalidPaginationToken", "The token %s is not valid", token)
		}
		n := min(pageItems, len(stored))
		items, rest = stored[:n], stored[n:]
	}
	if len(rest) > 0 {
		next = fmt.Sprint("page-", len(c.pages))
		c.pages[q.region+q.action+next] = rest
	}
	return items, next, nil
}

// ec2Page is page for a request to EC2, which the fake requires to ask for pages.
func ec2Page[T any](c *Cloud, q *request, least, most int, list func() ([]T, error)) ([]T, string, error) {
	if c.Unpaged && !q.form.Has("MaxResults") {
		items, err := list()
		return items, "", err
	}
	if n := q.number("MaxResults"); n < least || n > most {
		return nil, "", q.invalid("MaxResults must be from %d to %d", least, most)
	}
	return page(c, q, q.form.Get("NextToken"), list)
}

// describePage is describe in pages, the newest first. A request that names IDs is not paged.
func describePage[T resource, Item any](
	c *Cloud, q *request, all []T, idName string, fields func(T) map[string]string, show func(T) Item,
) ([]Item, string, error) {
	list := func() ([]Item, error) {
		items, err := describe(q, all, idName, fields, show)
		slices.Reverse(items)
		return items, err
	}
	if !q.form.Has(idName + ".1") {
		return ec2Page(c, q, 5, 1000, list)
	}
	if q.form.Has("MaxResults") {
		return nil, "", badRequest("InvalidParameterCombination", "IDs cannot be used with the parameter maxResults")
	}
	items, err := list()
	return items, "", err
}
