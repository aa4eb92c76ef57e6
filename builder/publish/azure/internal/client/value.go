package client

import "cmp"

// value is what p points to, or the zero value.
func value[T any](p *T) T { return *cmp.Or(p, new(T)) }
