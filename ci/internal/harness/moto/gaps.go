//go:build linux

package moto

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"

	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
)

// ServeHTTP makes up for these gaps in moto:
//   - RegisterImage and CopyImage drop their tags.
//   - A registered AMI gets an empty snapshot in place of the one that was named.
//   - DescribeImages has no filter by snapshot, and DescribeParameters none by data type.
//   - There is no EnableImageDeprecation or DisableImageDeprecation.
func (m *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/snapshots") {
		m.proxy.ServeHTTP(w, r)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	action, form := fakeaws.Action(r), fakeaws.Form(r)
	replacements := slices.Clone(m.snapshots)
	switch action {
	case "EnableImageDeprecation", "DisableImageDeprecation":
		m.deprecations[form.Get("ImageId")] = form.Get("DeprecateAt")
		fmt.Fprintf(w, "<%sResponse><return>true</return></%[1]sResponse>", action)
		return
	case "DescribeParameters": // the tests have no parameter of another type
		body, _ := io.ReadAll(r.Body)
		setBody(r, dataTypeFilter.ReplaceAllString(string(body), "[]"))
	case "DescribeImages":
		m.filterBySnapshot(r, form)
		for id, at := range m.deprecations {
			if element := "<imageId>" + id + "</imageId>"; at != "" {
				replacements = append(replacements, element, element+"<deprecationTime>"+at+"</deprecationTime>")
			}
		}
	}
	reply := httptest.NewRecorder()
	m.proxy.ServeHTTP(reply, r)
	if (action == "RegisterImage" || action == "CopyImage") && reply.Code == http.StatusOK {
		m.completeImage(fakeaws.Region(r), xmlTexts(reply.Body.Bytes(), "imageId")[0], form)
	}
	w.WriteHeader(reply.Code)
	_, _ = strings.NewReplacer(replacements...).WriteString(w, reply.Body.String())
}

var dataTypeFilter = regexp.MustCompile(`\[\{[^{}]*"Key":"DataType"[^{}]*\}\]`)

func setBody(r *http.Request, body string) {
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
}

func (m *Cloud) filterBySnapshot(r *http.Request, form url.Values) {
	if form.Get("Filter.1.Name") != "block-device-mapping.snapshot-id" {
		return
	}
	for i, id := range m.imagesOn[form.Get("Filter.1.Value.1")] {
		form.Set(fmt.Sprint("Filter.1.Value.", i+1), id)
	}
	form.Set("Filter.1.Name", "image-id")
	setBody(r, form.Encode())
}

// completeImage gives a new AMI the tags and the snapshot that its request asked for.
func (m *Cloud) completeImage(region, image string, form url.Values) {
	snapshot := m.EC2(region, "DescribeImages&ImageId.1="+image, "snapshotId")[0]
	resources := map[string]string{"image": image, "snapshot": snapshot}
	for n := 1; form.Has(fmt.Sprintf("TagSpecification.%d.ResourceType", n)); n++ {
		prefix := fmt.Sprintf("TagSpecification.%d.", n)
		tags := url.Values{"ResourceId.1": {resources[form.Get(prefix+"ResourceType")]}}
		for name, values := range form {
			if name, ok := strings.CutPrefix(name, prefix+"Tag."); ok {
				tags["Tag."+name] = values
			}
		}
		m.EC2(region, "CreateTags&"+tags.Encode(), "return")
	}
	if named := form.Get("BlockDeviceMapping.1.Ebs.SnapshotId"); named != "" {
		m.snapshots, snapshot = append(m.snapshots, snapshot, named), named
	}
	m.imagesOn[snapshot] = append(m.imagesOn[snapshot], image)
}

// Deprecated reports whether an AMI has a deprecation time.
func (m *Cloud) Deprecated(image string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.deprecations[image] != ""
}
