package client

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// HeldPrefix starts the keys of the user's tags on a candidate, so that no selector matches them. Its
// snapshot could not hold them instead: that may serve other AMIs, which have other tags.
const HeldPrefix = "nodebake-tag:"

// StateTags returns the one tag that records a state.
func StateTags(state publish.State) map[string]string {
	return map[string]string{publish.StateTag: string(state)}
}

func TaggedState(image *types.Image) publish.State {
	return publish.State(TagValue(Value(image).Tags, publish.StateTag))
}

// IsCandidate includes one that has been retired. EC2 has it as deprecated all along, so only its tag tells that.
func IsCandidate(image *types.Image) bool {
	return TaggedState(image) == publish.Candidate || TaggedState(image) == publish.Deprecated
}

// BeingDeleted ends the message of an error about a marked resource.
const BeingDeleted = "is being deleted (retire it again to finish that)"

// Mark is set on an image's AMIs and snapshots before they are removed, so that the next run can finish the work.
type Mark struct {
	// Until is the creation date of the image's newest AMI. A newer one is the same disk published again, and stays.
	Until string
	// Name is the AMIs', which a snapshot does not have.
	Name string
}

func (m Mark) String() string { return string(publish.Deleting) + " " + m.Until + " " + m.Name }

// MarkOf reads a resource's mark from the state's tag, or from the run's on a resource that had no room for another.
func MarkOf(tags []types.Tag) (m Mark, ok bool) {
	for _, key := range []string{publish.StateTag, job.RunTag} {
		if state, rest, _ := strings.Cut(TagValue(tags, key), " "); state == string(publish.Deleting) {
			m.Until, m.Name, _ = strings.Cut(rest, " ")
			return m, true
		}
	}
	return m, false
}

func IsMarked(tags []types.Tag) bool {
	_, ok := MarkOf(tags)
	return ok
}
