package containerd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// Endpoint is a server in a hosts.toml.
type Endpoint struct {
	URL          string     `toml:"-"`
	Capabilities []string   `toml:"capabilities,omitempty"`
	OverridePath bool       `toml:"override_path,omitempty"`
	CA           []string   `toml:"ca,omitempty"`
	Client       [][]string `toml:"client,omitempty"`
	SkipVerify   bool       `toml:"skip_verify,omitempty"`
}

// Mirror returns an endpoint to pull from.
func Mirror(url string) Endpoint {
	return Endpoint{URL: url, Capabilities: []string{"pull", "resolve"}}
}

// Hosts is what one source adds to a registry's hosts.toml.
type Hosts struct {
	// Source ends each line that it adds, so that the next run can replace those and no others.
	Source string
	// Registry is HOST[:PORT].
	Registry string
	// Server says how to reach the registry itself. Its URL is not used.
	Server  Endpoint
	Mirrors []Endpoint
	// First puts the mirrors before those that the file has.
	First bool
}

// Path returns the file.
func (h Hosts) Path() string { return path.Join(HostsDir, h.Registry, "hosts.toml") }

func (h Hosts) mark() string { return " # nodebake: " + h.Source }

// AddTo returns the file's text with these settings in the place of the source's earlier ones. The rest of
// it stays as it is. It is edited as text, because the order of its tables is that of the mirrors.
func (h Hosts) AddTo(text []byte, files FS) ([]byte, error) {
	var kept []byte
	for line := range bytes.Lines(trimBOM(text)) {
		if !strings.HasSuffix(strings.TrimSpace(string(line)), h.mark()) {
			kept = append(append(kept, bytes.TrimSuffix(line, []byte("\n"))...), '\n')
		}
	}
	if len(h.Mirrors) == 0 && h.lines(h.Server) == "" {
		return kept, nil
	}
	have, err := parseTOML(kept)
	if err != nil {
		return nil, &Error{h.Path(), err}
	}
	if len(have) == 0 {
		h.Server = withCertificatesIn(path.Dir(h.Path()), h.Server, files)
	}
	server, mirrors := h.lines(h.Server), h.Mirrors
	if server != "" && (have["ca"] != nil || have["client"] != nil || have["skip_verify"] != nil) {
		// The top of the file is taken, so the registry is also listed as a host.
		own := h.Server
		own.URL = "https://" + apiHost(h.Registry)
		server, mirrors = "", append(slices.Clone(mirrors), own)
	}
	var tables string
	for _, m := range mirrors {
		header := fmt.Sprintf("[host.%q]", m.URL)
		if get[any](have, key{"host", m.URL}) == nil && !strings.Contains(tables, header) {
			tables += header + h.mark() + "\n" + h.lines(m)
		}
	}
	if have["host"] == nil && tables == "" {
		tables = "[host]" + h.mark() + "\n" // containerd 1.7 refuses a file without this table
	}
	at := len(kept)
	if h.First {
		at = firstTable(kept)
	}
	merged := slices.Concat([]byte(server), kept[:at], []byte(tables), kept[at:])
	if _, err := parseTOML(merged); err != nil {
		return nil, &Error{h.Path(), fmt.Errorf(`cannot add %s to it; write each of its hosts as a [host."URL"] table: %w`, h.Source, err)}
	}
	return merged, nil
}

func (h Hosts) lines(e Endpoint) string {
	data, _ := toml.Marshal(e) // it has only strings and booleans
	return strings.ReplaceAll(string(data), "\n", h.mark()+"\n")
}

// apiHost returns the host that serves a registry.
func apiHost(registry string) string {
	if registry == "docker.io" {
		return "registry-1.docker.io"
	}
	return registry
}

// withCertificatesIn adds the files that containerd finds by their names as long as a directory has no hosts.toml.
func withCertificatesIn(dir string, e Endpoint, files FS) Endpoint {
	all := files.Names(dir)
	for _, name := range all {
		if strings.HasSuffix(name, ".crt") {
			e.CA = union(e.CA, []string{path.Join(dir, name)})
		}
		if stem, ok := strings.CutSuffix(name, ".cert"); ok {
			pair := []string{path.Join(dir, name), ""}
			if slices.Contains(all, stem+".key") {
				pair[1] = path.Join(dir, stem+".key")
			}
			e.Client = append(slices.Clip(e.Client), pair)
		}
	}
	return e
}

// firstTable returns where the line of the first table's header starts, or the length of a text that has none.
func firstTable(text []byte) int {
	var p unstable.Parser
	for p.Reset(text); p.NextExpression(); {
		if e := p.Expression(); e.Kind == unstable.Table {
			return bytes.LastIndexByte(text[:e.Child().Raw.Offset], '\n') + 1
		}
	}
	return len(text)
}

// ReadHosts returns a hosts.toml, or nothing if there is none.
func ReadHosts(files FS, name string) ([]byte, error) {
	text, err := files.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}
