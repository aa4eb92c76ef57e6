package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestImagesAreValidAndRepeatable(t *testing.T) {
	dir := t.TempDir()
	var indexes [2][]byte
	for i := range indexes {
		err := assemble(t.Context(), options{out: dir, testImages: true})
		if err != nil {
			t.Fatal(err)
		}
		indexes[i], err = os.ReadFile(filepath.Join(dir, "images/index.json"))
		if err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(indexes[0], indexes[1]) {
		t.Errorf("a second run changed the index from\n%s\nto\n%s", indexes[0], indexes[1])
	}
	index, err := layout.ImageIndexFromPath(filepath.Join(dir, "images"))
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Index(index); err != nil {
		t.Error(err)
	}
}
