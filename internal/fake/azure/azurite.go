package azure

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// AzuriteAccounts is the value of AZURITE_ACCOUNTS for UseAzurite. The key is Secret in base64.
const AzuriteAccounts = StorageAccount + ":ZHVtbXktc2VjcmV0"

const azuriteAPI = "2021-12-02"

// UseAzurite moves all pages, of disks and of blobs, to an Azurite at address, with which clients then speak directly.
// An image version is made from what Azurite gives back. Start it with CertFile, KeyFile, AzuriteAccounts and "--oauth basic".
func (c *Cloud) UseAzurite(address string) {
	c.configure(func() {
		a := &azurite{cloud: c, address: address}
		a.do(http.MethodPut, Container+"?restype=container", "")
		c.storage = a
	})
}

type azurite struct {
	cloud   *Cloud
	address string
}

func (a *azurite) endpoint() string { return a.address + "/" + StorageAccount }

// do takes headers as names and values in turn, and returns the reply's body, and its length or -1 for a blob that is absent.
func (a *azurite) do(method, target, body string, header ...string) (reply []byte, length int64) {
	req, err := http.NewRequest(method, a.endpoint()+"/"+target, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	header = append(header, "x-ms-date", time.Now().UTC().Format(http.TimeFormat), "x-ms-version", azuriteAPI)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Header.Set("Authorization", "SharedKey "+StorageAccount+":"+sign(canonical(req)))
	resp, err := a.cloud.client.Do(req)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	reply, err = io.ReadAll(resp.Body)
	a.cloud.must(err)
	if method == http.MethodHead && resp.StatusCode == http.StatusNotFound {
		return nil, -1
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		a.cloud.t.Errorf("fakeazure: Azurite answered %s %s with %s: %s", method, target, resp.Status, reply)
	}
	return reply, resp.ContentLength
}

func sign(text string) string {
	mac := hmac.New(sha256.New, []byte(Secret))
	mac.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// canonical returns the string to sign of "Authorize with Shared Key". A token cannot set access policies.
func canonical(req *http.Request) string {
	length := strings.TrimPrefix(strconv.FormatInt(req.ContentLength, 10), "0")
	lines := []string{req.Method, "", "", length, "", req.Header.Get("Content-Type"), "", "", "", "", "", ""}
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		if strings.HasPrefix(name, "X-Ms-") {
			lines = append(lines, strings.ToLower(name)+":"+req.Header.Get(name))
		}
	}
	lines = append(lines, "/"+StorageAccount+req.URL.Path)
	query := req.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		lines = append(lines, name+":"+query.Get(name))
	}
	return strings.Join(lines, "\n")
}

func (a *azurite) create(name string, size int64) {
	a.do(http.MethodPut, path.Dir(name)+"?restype=container", "")
	a.do(http.MethodPut, name, "", "x-ms-blob-type", "PageBlob", "x-ms-blob-content-length", strconv.FormatInt(size, 10))
}

func (a *azurite) delete(name string) {
	a.do(http.MethodDelete, path.Dir(name)+"?restype=container", "")
}

// grant signs a SAS that refers to a stored access policy, as a disk's does. Removing the policy revokes it.
func (a *azurite) grant(name string, expiry time.Time) string {
	const policy, version = "upload", "2018-03-28"
	a.setPolicy(name, fmt.Sprintf("<SignedIdentifier><Id>%s</Id><AccessPolicy><Start>2020-01-01T00:00:00Z</Start>"+
		"<Expiry>%s</Expiry><Permission>rw</Permission></AccessPolicy></SignedIdentifier>",
		policy, expiry.UTC().Format(time.RFC3339)))
	// The string to sign is that of "Create a service SAS", for versions from 2015-04-05.
	text := fmt.Sprintf("\n\n\n/blob/%s/%s\n%s\n\n\n%s\n\n\n\n\n", StorageAccount, name, policy, version)
	query := url.Values{"sv": {version}, "sr": {"b"}, "si": {policy}, "sig": {sign(text)}}
	return a.endpoint() + "/" + name + "?" + query.Encode()
}

func (a *azurite) revoke(name string) { a.setPolicy(name, "") }

func (a *azurite) setPolicy(name, policy string) {
	a.do(http.MethodPut, path.Dir(name)+"?restype=container&comp=acl",
		xml.Header+"<SignedIdentifiers>"+policy+"</SignedIdentifiers>", "Content-Type", "application/xml")
}

func (a *azurite) size(name string) int64 {
	_, length := a.do(http.MethodHead, name, "")
	return length
}

func (a *azurite) ranges(name string) []pageRange {
	var list struct{ PageRange []pageRange }
	reply, _ := a.do(http.MethodGet, name+"?comp=pagelist", "")
	a.cloud.must(xml.Unmarshal(reply, &list))
	return list.PageRange
}

func (a *azurite) read(name string, offset, length int64) []byte {
	reply, _ := a.do(http.MethodGet, name, "", "x-ms-range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	return reply
}

func (a *azurite) list() (names []string) {
	var list blobList
	reply, _ := a.do(http.MethodGet, Container+"?restype=container&comp=list", "")
	a.cloud.must(xml.Unmarshal(reply, &list))
	for _, b := range list.Blobs {
		names = append(names, b.Name)
	}
	return names
}
