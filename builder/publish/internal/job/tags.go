package job

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"maps"

	"github.com/nodebake/nodebake/builder/publish"
)

const (
	// RunTag holds the ID of the run that created a resource. Each cloud has its own rule for when that run may remove it.
	RunTag = "nodebake-run"
	// LaunchTag holds a machine's Fingerprint.
	LaunchTag = "nodebake-launch"
)

// Fingerprint distinguishes the machine of an identical earlier launch from another with the same name. It fits every cloud's tags.
func Fingerprint(image string, o publish.LaunchOptions) string {
	sum := sha256.Sum256(bytes.Join([][]byte{[]byte(image), []byte(o.Name), o.UserData}, []byte{0}))
	return hex.EncodeToString(sum[:16])
}

// WithTag returns a copy of tags in which key is set.
func WithTag(tags map[string]string, key, value string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, tags)
	all[key] = value
	return all
}

// ImageTags returns the user's tags with the image's digest and, if it has one, its version.
func (j *Job) ImageTags(digest, version string) map[string]string {
	tags := WithTag(j.Tags, publish.DigestTag, digest)
	if version != "" {
		tags[publish.VersionTag] = version
	}
	return tags
}
