package imagestore

import (
	"testing"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func TestArchiveKey(t *testing.T) {
	key := func(ref, content string, keep bool) string {
		image := open(t, ref, amd64(fakeregistry.Gzip(fakeregistry.File("note", content))))
		image.KeepLayers = keep
		archives, _, err := Archives([]Image{image})
		fakeregistry.Check(err)
		return archives[0].Key()
	}
	want := key("registry.test/a:1", "first", false)
	if key("registry.test/a:1", "first", false) != want {
		t.Error("the same image has another key")
	}
	for what, got := range map[string]string{
		"tag": key("registry.test/a:2", "first", false), "content": key("registry.test/a:1", "other", false), "keepLayers": key("registry.test/a:1", "first", true),
	} {
		if got == want {
			t.Errorf("a change of %s goes unnoticed", what)
		}
	}
}
