package main

import (
	"reflect"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/usage"
)

// An error about an option can name its flag only if the two are named alike.
func TestEveryCloudOptionHasAFlag(t *testing.T) {
	withoutFlags := []string{"RetryWait", "Progress", "Log"}
	onlyPublish := []string{"EBSEndpoint", "StorageEndpoint"}
	for _, cloud := range clouds() {
		for command, field := range map[string]string{"publish": "Image", "launch": "Machine"} {
			cmd, _, err := rootCommand().Find([]string{command, cloud.Name()})
			if err != nil {
				t.Fatal(err)
			}
			for _, option := range reflect.VisibleFields(reflect.ValueOf(cloud).Elem().FieldByName(field).Type()) {
				exempt := slices.Contains(withoutFlags, option.Name) || command != "publish" && slices.Contains(onlyPublish, option.Name)
				if !option.Anonymous && !exempt && flagFor(cmd.Flags(), usage.Option(option.Name)) == "" {
					t.Errorf("%s has no flag for %s", cmd.CommandPath(), option.Name)
				}
			}
		}
	}
}
