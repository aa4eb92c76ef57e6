// Package builder is nodebake's Go API. It has a function for each command that builds or reads images:
// [Lock], [Build], [CheckReproducible], [Mirror], [Verify], [Inspect], [Diff], [CacheInfo], [PruneCache] and [CheckHost].
//
// Lock, Build and Mirror need Linux with apt and user namespaces. They start the running
// binary a second time as their sandbox; importing this package is enough to support that.
// They modify neither the recipe nor the options, so concurrent calls may share both.
//
// An invalid request returns a [*UsageError], and an invalid recipe a [*manifests.ValidationError].
// The Err variables match the other main kinds of failure.
package builder
