package aws

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const beingDeleted = "is being deleted (retire it again to finish that)"

// mark is set on an image's AMIs and snapshots before they are removed, so that the next run can finish the work.
type mark struct {
	// until is the creation date of the image's newest AMI. A newer one is the same disk published again, and stays.
	until string
	// name is the AMIs', which a snapshot does not have.
	name string
}

func (m mark) String() string { return string(publish.Deleting) + " " + m.until + " " + m.name }

func markOf(tags []types.Tag) (m mark, ok bool) {
	for _, key := range []string{publish.StateTag, job.RunTag} {
		if state, rest, _ := strings.Cut(tagValue(tags, key), " "); state == string(publish.Deleting) {
			m.until, m.name, _ = strings.Cut(rest, " ")
			return m, true
		}
	}
	return m, false
}

func isMarked(tags []types.Tag) bool {
	_, ok := markOf(tags)
	return ok
}

// markKey is the state's tag, or the run's if there is no room for another.
func markKey(tags []types.Tag) string {
	if len(tags) >= tagLimit && tagValue(tags, publish.StateTag) == "" {
		return job.RunTag
	}
	return publish.StateTag
}
