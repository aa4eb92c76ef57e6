package builder_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/manifests"
)

func ExampleBuild() {
	recipe, err := manifests.LoadRecipe("nodebake.yaml")
	if err != nil {
		log.Fatal(err)
	}
	result, err := builder.Build(context.Background(), recipe, builder.BuildOptions{
		Options: builder.Options{LockFile: "nodebake.lock"},
		Locked:  true,
	})
	if errors.Is(err, builder.ErrNoLock) || errors.Is(err, builder.ErrLockOutdated) {
		log.Fatal(`run "nodebake lock" and commit nodebake.lock`)
	}
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range result.Files {
		fmt.Println(file.Format, file.Path)
	}
}

// Provision changes the image from Go, after the recipe's own scripts.
func ExampleBuild_provision() {
	recipe, err := manifests.LoadRecipe("nodebake.yaml")
	if err != nil {
		log.Fatal(err)
	}
	provision := func(ctx context.Context, box *builder.Sandbox) error {
		if err := box.WriteFile(ctx, "/etc/motd", strings.NewReader("Managed by the platform team.\n"), 0o644); err != nil {
			return err
		}
		status, err := box.Run(ctx, builder.Command{Line: "useradd --system monitor", Stderr: os.Stderr})
		if err != nil {
			return err
		}
		if status != 0 {
			return fmt.Errorf("useradd exited with status %d", status)
		}
		return nil
	}
	if _, err := builder.Build(context.Background(), recipe, builder.BuildOptions{Provision: provision}); err != nil {
		log.Fatal(err)
	}
}

func ExampleDiff() {
	differences, err := builder.Diff(context.Background(), "old/worker.raw", "out/worker.qcow2")
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range differences.Changes {
		if c.Kind == builder.Upgraded {
			fmt.Printf("%s: %s -> %s\n", c.Name, c.From, c.To)
		}
	}
}
