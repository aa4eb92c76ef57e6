package gce

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// quantum is the unit in which Cloud Storage keeps the data of an unfinished upload.
const quantum = 256 << 10

// sessionPath is where the fake serves upload sessions. A client must treat a session's URL as opaque.
const sessionPath = "/upload/session"

// IsChunk matches the requests that carry data to an upload session, of the fake or of an emulator.
func IsChunk(r *http.Request) bool { return r.URL.Query().Has("upload_id") && r.ContentLength > 0 }

type object struct {
	Name   string `json:"name"`
	Size   int64  `json:"size,string"`
	Crc32c string `json:"crc32c"`
	file   string
}

type session struct {
	name, file string
	size       int64
	sum        hash.Hash32
	mustBeNew  bool
	// gone is the status of a session that has ended without an object.
	gone   int
	object *object
}

func (s *session) open() bool { return s.gone == 0 && s.object == nil }

func badUpload(format string, args ...any) *apiError {
	return &apiError{http.StatusBadRequest, "invalid", fmt.Sprintf(format, args...)}
}

// objectRequest is the metadata of a new object.
type objectRequest struct {
	Name, ContentType, Crc32c string
	Metadata                  map[string]string
}

func (c *Cloud) newSession(r *http.Request, request objectRequest) (*session, *apiError) {
	query := r.URL.Query()
	if request.Name == "" || len(request.Name) > 1024 || query.Has("name") && query.Get("name") != request.Name {
		return nil, badUpload("The upload needs one name.")
	}
	return &session{
		name: request.Name, file: filepath.Join(c.dir, fmt.Sprint("object-", c.next())),
		sum: crc32.New(crc32.MakeTable(crc32.Castagnoli)), mustBeNew: query.Get("ifGenerationMatch") == "0",
	}, nil
}

func (c *Cloud) startUpload(w http.ResponseWriter, r *http.Request) (any, *apiError) {
	uploadType := r.URL.Query().Get("uploadType")
	if uploadType == "multipart" {
		return c.uploadMultipart(r)
	}
	if uploadType != "resumable" {
		return nil, badUpload("The upload needs the type resumable or multipart.")
	}
	var request objectRequest
	if p := decode(r, &request); p != nil {
		return nil, p
	}
	s, p := c.newSession(r, request)
	if p != nil {
		return nil, p
	}
	id := "secret" + rand.Text()
	c.sessions[id] = s
	w.Header().Set("Location", "http://"+r.Host+sessionPath+"?upload_id="+id)
	return nil, nil
}

// uploadMultipart takes the metadata and the data in one request.
func (c *Cloud) uploadMultipart(r *http.Request) (any, *apiError) {
	_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	reader := multipart.NewReader(r.Body, params["boundary"])
	var parts [2][]byte
	for i := range parts {
		part, err := reader.NextPart()
		if err != nil {
			return nil, badUpload("The request needs two parts: %v", err)
		}
		if parts[i], err = io.ReadAll(part); err != nil {
			return nil, badUpload("A part is incomplete: %v", err)
		}
	}
	var request objectRequest
	if err := json.Unmarshal(parts[0], &request); err != nil {
		return nil, badUpload("The first part is not an object's metadata: %v", err)
	}
	s, p := c.newSession(r, request)
	if p != nil {
		return nil, p
	}
	if err := s.append(parts[1]); err != nil {
		c.t.Error(err)
	}
	return c.completeUpload(s, request.Crc32c)
}

func (c *Cloud) session(r *http.Request) (*session, *apiError) {
	s := c.sessions[r.URL.Query().Get("upload_id")]
	if s == nil {
		return nil, &apiError{http.StatusNotFound, "notFound", "No such upload."}
	} else if s.gone != 0 {
		return nil, &apiError{s.gone, "gone", "The upload has ended."}
	}
	return s, nil
}

var rangeForm = regexp.MustCompile(`^bytes (?:\*|(\d+)-(\d+))/(\*|\d+)$`)

func (c *Cloud) putChunk(w http.ResponseWriter, r *http.Request) (any, *apiError) {
	// A body that is cut short still leaves its whole quanta.
	data, cut := io.ReadAll(r.Body)
	s, p := c.session(r)
	if p != nil {
		return nil, p
	} else if s.object != nil {
		return s.object, nil
	}
	m := rangeForm.FindStringSubmatch(r.Header.Get("Content-Range"))
	if m == nil || r.ContentLength < 0 {
		return nil, badUpload("Failed to parse Content-Range header.")
	}
	first, end := s.size, s.size
	if m[1] != "" {
		first, _ = strconv.ParseInt(m[1], 10, 64)
		last, _ := strconv.ParseInt(m[2], 10, 64)
		end = last + 1
	}
	final := m[3] == strconv.FormatInt(end, 10)
	switch {
	case r.ContentLength != end-first:
		return nil, badUpload("There were %d bytes in the request body. There should have been %d.", r.ContentLength, end-first)
	case first > s.size:
		return nil, badUpload("The upload offset is %d bytes, which exceeds already uploaded size of %d bytes.", first, s.size)
	case !final && r.ContentLength%quantum != 0:
		return nil, badUpload("The number of bytes uploaded is required to be a multiple of %d, except for the final request.", quantum)
	}
	if cut != nil {
		data, final = data[:len(data)/quantum*quantum], false
	}
	if err := s.append(data[min(int64(len(data)), s.size-first):]); err != nil {
		c.t.Error(err)
	}
	if final {
		return c.completeUpload(s, strings.TrimPrefix(r.Header.Get("X-Goog-Hash"), "crc32c="))
	}
	if s.size > 0 {
		w.Header().Set("Range", fmt.Sprintf("bytes=0-%d", s.size-1))
	}
	if r.Header.Get("X-GUploader-No-308") == "yes" {
		w.Header().Set("X-Http-Status-Code-Override", "308")
	} else {
		w.WriteHeader(http.StatusPermanentRedirect)
	}
	return nil, nil
}

func (s *session) append(data []byte) error {
	file, err := os.OpenFile(s.file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	n, err := io.MultiWriter(file, s.sum).Write(data)
	s.size += int64(n)
	return errors.Join(err, file.Close())
}

func (c *Cloud) completeUpload(s *session, claimed string) (any, *apiError) {
	sum := base64.StdEncoding.EncodeToString(s.sum.Sum(nil))
	if claimed != "" && claimed != sum {
		s.gone = http.StatusGone
		return nil, badUpload("Provided CRC32C %q doesn't match calculated CRC32C %q.", claimed, sum)
	}
	if s.mustBeNew && c.objects[s.name] != nil {
		s.gone = http.StatusGone
		return nil, &apiError{http.StatusPreconditionFailed, "conditionNotMet", "At least one of the pre-conditions you specified did not hold."}
	}
	s.object = &object{Name: s.name, Size: s.size, Crc32c: sum, file: s.file}
	c.objects[s.name] = s.object
	return s.object, nil
}

func (c *Cloud) cancelUpload(_ http.ResponseWriter, r *http.Request) (any, *apiError) {
	s, p := c.session(r)
	if p != nil {
		return nil, p
	} else if s.object != nil {
		return s.object, nil
	}
	s.gone = 499
	return nil, &apiError{s.gone, "clientClosedRequest", "clientClosedRequest"}
}

// ExpireUploads ends the open sessions, which then answer 410.
func (c *Cloud) ExpireUploads() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sessions {
		if s.open() {
			s.gone = http.StatusGone
		}
	}
}

func (c *Cloud) deleteObject(w http.ResponseWriter, r *http.Request) (any, *apiError) {
	name := r.PathValue("name")
	if c.objects[name] == nil {
		return nil, &apiError{http.StatusNotFound, "notFound", "No such object: " + Bucket + "/" + name}
	}
	delete(c.objects, name)
	w.WriteHeader(http.StatusNoContent)
	return nil, nil
}
