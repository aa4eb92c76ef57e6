package platform

import (
	"testing"
	"time"

	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
)

func TestRequiredValueIsAwaited(t *testing.T) {
	cloud := fakemetadata.AWS(instance{Missing: "local-hostname"})
	go func() {
		for cloud.Seen().Requests < 8 && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		cloud.Update(func(i *instance) { i.Missing, i.UserData = "", "late" })
	}()
	wantUserData(t, open(t, cloud), "late")
}

func TestAWSTokenIsRenewed(t *testing.T) {
	cloud := fakemetadata.AWS(instance{UserData: "\x1f\x8b\x00"})
	p := open(t, cloud)
	wantUserData(t, p, "\x1f\x8b\x00")
	// The 404 for the new token must not be mistaken for "no user data".
	cloud.Update(func(i *instance) { i.Token, i.Failures = "", []int{401, 404} })
	wantUserData(t, p, "\x1f\x8b\x00")
}

func TestAWSExposedDataIsNotFetchedTwice(t *testing.T) {
	cloud := fakemetadata.AWS(instance{UserData: "data"})
	c := open(t, cloud)
	wantUserData(t, c, "data")
	before := cloud.Seen().Requests
	exposed, err := c.ExposedData(t.Context())
	if more := cloud.Seen().Requests - before; err != nil || string(exposed.Data) != "data" || more > 0 {
		t.Errorf("got %q and %v after %d more requests", exposed.Data, err, more)
	}
}
