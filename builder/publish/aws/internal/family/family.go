// Package family lists, promotes and retires the AMIs of a region, each together with its copies in other regions.
package family

import "github.com/nodebake/nodebake/builder/publish/aws/internal/client"

// region adds this package's requests to a region's clients.
type region struct{ *client.Region }

func value[T any](p *T) T { return client.Value(p) }
