//go:build linux

package image

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Isolate(m) }

func TestDefaultName(t *testing.T) {
	for recipe, want := range map[string]string{"a+b": "a-b-1.0.0", strings.Repeat("n", 200): strings.Repeat("n", 122) + "-1.0.0"} {
		if got := defaultName(recipe, "1.0.0", ""); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSmallerParent(t *testing.T) {
	testenv.ForbidMetadata(t)
	for _, setting := range fakeaws.Env() {
		name, v, _ := strings.Cut(setting, "=")
		t.Setenv(name, v)
	}
	cloud := fakeaws.New(t)
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	account := client.Account{Region: "eu-west-1", EC2Endpoint: server.URL, EBSEndpoint: server.URL}
	s, err := client.NewSession(t.Context(), job.New(publish.Common{}), account)
	cloudtest.Must(t, err)
	old := cloud.AddImage(account.Region, "old")
	old.Snapshot.GiB = 1
	base, err := (&target{region: &region{s.Home()}}).resolveParent(t.Context(), Parent{ID: old.ID}, 2)
	cloudtest.Must(t, err)
	cloud.Calls()
	for _, base.disk = range []*format.Disk{nil, {}} {
		same, err := base.matcher(t.Context(), batchBlocks, 2*batchBlocks)
		cloudtest.Must(t, err)
		if has, err := same(batchBlocks, make([]byte, blockSize), "")(t.Context()); has || err != nil {
			t.Errorf("whether the parent has zeros beyond its end: got %v, %v", has, err)
		}
	}
	if calls := cloud.Calls(); len(calls) > 0 {
		t.Errorf("got the calls %v", calls)
	}
}
