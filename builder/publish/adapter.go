package publish

import "context"

// Adapter implements Cloud with the functions of one cloud's package. P embeds Options, and L embeds LaunchOptions.
type Adapter[P validator, L any] struct {
	// Image and Machine hold the account and the cloud's own settings. Each call supplies the shared ones.
	Image   P
	Machine L

	name    string
	publish func(context.Context, string, P) (*Result, error)
	launch  func(context.Context, string, L) (*Machine, error)
}

type validator interface{ Validate() error }

// Adapt is for a cloud's package, which passes its Publish and Launch.
func Adapt[P validator, L any](name string, image P, machine L,
	publish func(context.Context, string, P) (*Result, error), launch func(context.Context, string, L) (*Machine, error),
) *Adapter[P, L] {
	return &Adapter[P, L]{Image: image, Machine: machine, name: name, publish: publish, launch: launch}
}

func (a *Adapter[P, L]) Name() string { return a.name }

func (a *Adapter[P, L]) Validate(o Options) error { return withShared(a.Image, o).Validate() }

func (a *Adapter[P, L]) Publish(ctx context.Context, imageFile string, o Options) (*Result, error) {
	return a.publish(ctx, imageFile, withShared(a.Image, o))
}

func (a *Adapter[P, L]) Launch(ctx context.Context, imageID string, o LaunchOptions) (*Machine, error) {
	return a.launch(ctx, imageID, withShared(a.Machine, o))
}

// withShared returns a copy of a cloud's options with the embedded struct replaced.
func withShared[T, S any](all T, shared S) T {
	any(&all).(interface{ set(S) }).set(shared)
	return all
}

func (o *Options) set(to Options)             { *o = to }
func (o *LaunchOptions) set(to LaunchOptions) { *o = to }
