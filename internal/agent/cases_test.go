package agent

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/spec/status"
)

var update = flag.Bool("update", false, "rewrite the want.txt files in testdata")

// A case is a directory in testdata. Its config.yaml arrives through fw_cfg, its
// root/ is laid over the image, and want.txt lists what the agent must do and write.
func TestCases(t *testing.T) {
	cases, err := os.ReadDir("testdata")
	must(t, err)
	for _, c := range cases {
		t.Run(c.Name(), func(t *testing.T) {
			dir := filepath.Join("testdata", c.Name())
			m := newMachine(t)
			config, err := os.ReadFile(dir + "/config.yaml")
			must(t, err)
			m.configure(string(config))
			must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
				if inImage, ok := strings.CutPrefix(name, "root/"); ok && err == nil && !d.IsDir() {
					var data []byte
					data, err = os.ReadFile(filepath.Join(dir, name))
					m.write(inImage, string(data))
				}
				return err
			}))

			before := m.snapshot()
			m.provision()
			got := strings.Join(m.calls, "\n") + "\n" + changes(before, m.snapshot())
			if *update {
				must(t, os.WriteFile(dir+"/want.txt", []byte(got), 0o644))
			}
			want, err := os.ReadFile(dir + "/want.txt")
			must(t, err)
			if got != string(want) {
				t.Errorf("this is not %s/want.txt (run with -update and read the diff):\n%s", dir, got)
			}
			if s := m.status(); s.State != status.Succeeded || s.Failure != nil {
				t.Errorf("status is %+v", s)
			}
			m.wantNoSecrets(nil)
		})
	}
}
