package azure

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxWrite       = 4 << 20
	blobPermission = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/"
)

// storage holds page blobs, named CONTAINER/BLOB, for Resource Manager. Each disk has a container to itself.
type storage interface {
	endpoint() string
	create(name string, size int64)
	delete(name string)
	// grant returns an address with a SAS for writing.
	grant(name string, expiry time.Time) string
	revoke(name string)
	// size is negative if there is no such blob.
	size(name string) int64
	ranges(name string) []pageRange
	read(name string, offset, length int64) []byte
	// list returns the names in Container.
	list() []string
}

// pageRange includes its End.
type pageRange struct{ Start, End int64 }

type blobList struct {
	XMLName xml.Name     `xml:"EnumerationResults"`
	Blobs   []listedBlob `xml:"Blobs>Blob"`
}

type listedBlob struct {
	Name    string
	Created string `xml:"Properties>Creation-Time"`
}

// blobs is the fake's own storage.
type blobs struct {
	cloud    *Cloud
	all      map[string]*pageBlob
	received int64
}

type pageBlob struct {
	file            *os.File
	size            int64
	written         []pageRange
	signature       string
	created, expiry time.Time
}

// Received counts the bytes of all pages that the fake's own storage has taken.
func (c *Cloud) Received() int64 { return inspect(c, func() int64 { return c.blobs.received }) }

func (s *blobs) endpoint() string { return s.cloud.URL + "/" + StorageAccount }

func (s *blobs) create(name string, size int64) {
	s.delete(name)
	f, err := os.CreateTemp(s.cloud.dir, "blob")
	s.cloud.must(err)
	s.cloud.must(f.Truncate(size))
	s.all[name] = &pageBlob{file: f, size: size, created: time.Now()}
}

func (s *blobs) delete(name string) {
	if b := s.all[name]; b != nil {
		s.cloud.must(b.file.Close())
		s.cloud.must(os.Remove(b.file.Name()))
		delete(s.all, name)
	}
}

func (s *blobs) grant(name string, expiry time.Time) string {
	b := s.all[name]
	b.signature, b.expiry = fmt.Sprint(Secret, s.cloud.clock), expiry
	return s.endpoint() + "/" + name + "?sv=2018-03-28&sr=b&si=upload&sig=" + b.signature
}

func (s *blobs) revoke(name string)             { s.all[name].signature = "" }
func (s *blobs) ranges(name string) []pageRange { return s.all[name].written }

func (s *blobs) size(name string) int64 {
	if b := s.all[name]; b != nil {
		return b.size
	}
	return -1
}

func (s *blobs) read(name string, offset, length int64) []byte {
	data := make([]byte, length)
	_, err := s.all[name].file.ReadAt(data, offset)
	s.cloud.must(err)
	return data
}

func (s *blobs) list() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.all)) {
		if name, ok := strings.CutPrefix(name, Container+"/"); ok {
			names = append(names, name)
		}
	}
	return names
}

func (s *blobs) serve(w http.ResponseWriter, r *http.Request, body []byte) {
	if apiErr := s.answer(w, r, body); apiErr != nil {
		w.Header().Set("x-ms-error-code", apiErr.Code)
		w.WriteHeader(apiErr.status)
		fmt.Fprintf(w, "\ufeff%s<Error><Code>%s</Code><Message>%s\nRequestId:0</Message></Error>", xml.Header, apiErr.Code, apiErr.Message)
	}
}

func (s *blobs) answer(w http.ResponseWriter, r *http.Request, body []byte) *apiError {
	name, query := strings.TrimPrefix(r.URL.Path, "/"+StorageAccount+"/"), r.URL.Query()
	b, action := s.all[name], r.Method+" "+query.Get("comp")
	if r.Method != http.MethodGet {
		s.cloud.changes++
	}
	verb := map[string]string{http.MethodGet: "read", http.MethodPut: "write", http.MethodDelete: "delete"}[r.Method]
	switch versions := r.Header.Values("x-ms-version"); {
	case len(versions) != 1 || versions[0] > "2025-01-05":
		return newError(http.StatusBadRequest, "InvalidHeaderValue", "The value for one of the HTTP headers is not in the correct format.")
	case query.Has("sig"):
		if b == nil || b.signature == "" || query.Get("sig") != b.signature || time.Now().After(b.expiry) ||
			action != "PUT page" || r.Header.Get("Authorization") != "" {
			return newError(http.StatusForbidden, "AuthenticationFailed", "Server failed to authenticate the request.")
		}
	case !s.cloud.signedIn(r, storageAudience):
		return newError(http.StatusUnauthorized, "InvalidAuthenticationInfo", "Server failed to authenticate the request.")
	case !s.cloud.Allow(blobPermission + verb):
		return newError(http.StatusForbidden, "AuthorizationPermissionMismatch",
			"This request is not authorized to perform this operation using this permission.")
	case name != Container && path.Dir(name) != Container:
		return newError(http.StatusNotFound, "ContainerNotFound", "The specified container does not exist.")
	}
	switch {
	case action == "GET list" && query.Get("restype") == "container":
		var list blobList
		for _, name := range s.list() {
			if strings.HasPrefix(name, query.Get("prefix")) {
				list.Blobs = append(list.Blobs, listedBlob{name, s.all[Container+"/"+name].created.UTC().Format(http.TimeFormat)})
			}
		}
		_ = xml.NewEncoder(w).Encode(list)
	case action == "PUT ":
		size, err := strconv.ParseInt(r.Header.Get("x-ms-blob-content-length"), 10, 64)
		if err != nil || size%512 != 0 || size > 8<<40 || r.Header.Get("x-ms-blob-type") != "PageBlob" {
			return newError(http.StatusBadRequest, "InvalidHeaderValue", "The value for one of the HTTP headers is not in the correct format.")
		}
		s.create(name, size)
		w.WriteHeader(http.StatusCreated)
	case b == nil:
		return newError(http.StatusNotFound, "BlobNotFound", "The specified blob does not exist.")
	case action == "PUT page":
		return s.putPage(w, r, b, body)
	case action == "DELETE ":
		s.delete(name)
		w.WriteHeader(http.StatusAccepted)
	default:
		return s.cloud.unknown(r)
	}
	return nil
}

// putPage demands the checksum that Azure leaves optional.
func (s *blobs) putPage(w http.ResponseWriter, r *http.Request, b *pageBlob, body []byte) *apiError {
	var at pageRange
	_, err := fmt.Sscanf(r.Header.Get("x-ms-range"), "bytes=%d-%d", &at.Start, &at.End)
	sum := md5.Sum(body)
	switch {
	case r.Header.Get("x-ms-page-write") != "update" || r.Header.Get("Content-MD5") == "":
		return newError(http.StatusBadRequest, "MissingRequiredHeader", "An HTTP header that's mandatory for this request is not specified.")
	case len(body) > maxWrite:
		return newError(http.StatusRequestEntityTooLarge, "RequestBodyTooLarge",
			"The request body is too large and exceeds the maximum permissible limit.")
	case err != nil || at.Start%512 != 0 || len(body)%512 != 0 || at.End+1-at.Start != int64(len(body)) || at.End >= b.size:
		return newError(http.StatusRequestedRangeNotSatisfiable, "InvalidPageRange", "The page range specified is invalid.")
	case r.Header.Get("Content-MD5") != base64.StdEncoding.EncodeToString(sum[:]):
		return newError(http.StatusBadRequest, "Md5Mismatch",
			"The MD5 value specified in the request did not match with the MD5 value calculated by the server.")
	}
	_, err = b.file.WriteAt(body, at.Start)
	s.cloud.must(err)
	b.written = append(b.written, at)
	s.received += int64(len(body))
	w.WriteHeader(http.StatusCreated)
	return nil
}
