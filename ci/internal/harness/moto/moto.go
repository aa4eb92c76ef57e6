//go:build linux

// Package moto runs the emulator of AWS for the end-to-end tests.
package moto

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/testenv"
)

// Cloud passes every call on to the emulator, and makes up for the gaps that ServeHTTP lists.
type Cloud struct {
	t     *testing.T
	url   string
	proxy http.Handler

	mu sync.Mutex
	// snapshots holds, in turn, each snapshot that moto invented and the one that it stands for.
	snapshots []string
	// imagesOn has the AMIs that have been made on each snapshot.
	imagesOn map[string][]string
	// deprecations has the time of each AMI that has one.
	deprecations map[string]string
}

// Start runs the emulator until the test ends, and gives the test dummy credentials.
func Start(t *testing.T) *Cloud {
	t.Helper()
	testenv.ForbidMetadata(t)
	port := harness.FreePorts(t, 1)[0]
	// moto makes clients of its own, which would look for credentials. Its SDK takes an empty profile for a name.
	for _, setting := range append(fakeaws.Env(), "MOTO_EC2_LOAD_DEFAULT_AMIS=false") {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
		if value == "" {
			os.Unsetenv(name)
		}
	}
	harness.Serve(t, testenv.Path(t, ".tools/moto-*/bin/moto_server"), "-H", "127.0.0.1", "-p", port)
	target := &url.URL{Scheme: "http", Host: "127.0.0.1:" + port}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	m := &Cloud{t: t, url: target.String(), proxy: proxy, imagesOn: map[string][]string{}, deprecations: map[string]string{}}
	harness.Eventually(t, "moto", func() error {
		_, err := m.send("ec2", "us-east-1", http.MethodPost, "/", "Version=2016-11-15&Action=DescribeSubnets")
		return err
	})
	return m
}

// send asks the emulator directly. It reads the service and the region from the signature, and checks no more of it.
func (m *Cloud) send(service, region, method, path, body string) ([]byte, error) {
	r, err := http.NewRequestWithContext(m.t.Context(), method, m.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+fakeaws.AccessKey+"/20260101/"+region+"/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s %s: %s: %.300s", method, path, body, reply.Status, data)
	}
	return data, err
}

// EC2 makes a call, given as a query, and returns the text of the reply's elements of one name.
func (m *Cloud) EC2(region, query, element string) []string {
	m.t.Helper()
	reply, err := m.send("ec2", region, http.MethodPost, "/", "Version=2016-11-15&Action="+query)
	if err != nil {
		m.t.Error(err)
	}
	return xmlTexts(reply, element)
}

func xmlTexts(document []byte, element string) (texts []string) {
	for _, match := range regexp.MustCompile("<"+element+">([^<]*)<").FindAllSubmatch(document, -1) {
		texts = append(texts, string(match[1]))
	}
	return texts
}

// ReadBack writes a snapshot to a file. It fails if any block is absent.
func (m *Cloud) ReadBack(region, snapshot string) string {
	m.t.Helper()
	const blockSize = 512 << 10
	var gib int64
	_, _ = fmt.Sscan(strings.Join(m.EC2(region, "DescribeSnapshots&SnapshotId.1="+snapshot, "volumeSize"), ""), &gib)
	f, err := os.Create(filepath.Join(m.t.TempDir(), "back.raw"))
	if err != nil {
		m.t.Fatal(err)
	}
	defer f.Close()
	err = f.Truncate(gib << 30)
	zeros := make([]byte, blockSize)
	for index := int64(0); index < gib<<30/blockSize && err == nil; index++ {
		var data []byte
		data, err = m.send("ebs", region, http.MethodGet, fmt.Sprintf("/snapshots/%s/blocks/%d?blockToken=any", snapshot, index), "")
		if err == nil && !bytes.Equal(data, zeros) {
			_, err = f.WriteAt(data, index*blockSize)
		}
	}
	if err != nil {
		m.t.Fatal(err)
	}
	return f.Name()
}
