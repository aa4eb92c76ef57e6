package apt

import (
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	"github.com/nodebake/nodebake/internal/fetch"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestAPrivateRepositorysPassword(t *testing.T) {
	const password = "hunter2@/%41"
	r := fakeapt.NewRepository(t, fakeapt.Package{Name: "core", Version: "1", Fields: "Essential: yes"}).Private(t, "me", password)
	entry := "machine " + r.URL + " login me password " + password
	for name, test := range map[string]struct{ file, content, wantError string }{
		"in the user's directory":  {"nodebake/apt-auth.conf", entry + "\n", ""},
		"as Windows saves it":      {"nodebake/apt-auth.conf", "\ufeff" + strings.ReplaceAll(entry, " ", "\r\n"), ""},
		"in UTF-16":                {"nodebake/apt-auth.conf", "\xff\xfe" + strings.Join(strings.Split(entry, ""), "\x00") + "\x00", ""},
		"named by the environment": {"ci secret", entry, ""},
		"the host's":               {"auth.conf.d/vendor.conf", entry, ""},
		"none":                     {"other", entry, `"machine ` + r.URL + ` login USER password PASSWORD" in DIR/nodebake/apt-auth.conf, or in a file that NODEBAKE_APT_AUTH_FILE names`},
		"a wrong one":              {"ci secret", entry + "x", "in DIR/ci secret, which NODEBAKE_APT_AUTH_FILE names"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			writeFile(t, filepath.Join(dir, test.file), test.content)
			writeFile(t, filepath.Join(dir, "apt.conf"), `Dir::Etc::netrcparts "`+dir+`/auth.conf.d";`)
			t.Setenv("APT_CONFIG", filepath.Join(dir, "apt.conf"))
			t.Setenv("XDG_CONFIG_HOME", dir)
			t.Setenv("NODEBAKE_APT_AUTH_FILE", "")
			if test.file == "ci secret" {
				t.Setenv("NODEBAKE_APT_AUTH_FILE", filepath.Join(dir, test.file))
			}
			c := testClient(t, r, fetch.Options{})
			packages, err := c.Resolve(t.Context(), Request{})
			if test.wantError != "" {
				wantError(t, err, "401", strings.ReplaceAll(test.wantError, "DIR", dir))
				if err != nil && strings.Contains(err.Error(), "hunter2") {
					t.Errorf("the error shows the password: %v", err)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			// A build from a lock only downloads.
			if _, err := testClient(t, r, fetch.Options{}).Download(t.Context(), packages); err != nil || len(packages) != 1 {
				t.Fatalf("downloading %v: %v", packages, err)
			}
			err = filepath.WalkDir(filepath.Dir(c.dir), func(path string, _ fs.DirEntry, err error) error {
				if content, _ := os.ReadFile(path); bytes.Contains(content, []byte("hunter2")) {
					t.Errorf("%s holds the password", path)
				}
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
		})
	}

	t.Setenv("NODEBAKE_APT_AUTH_FILE", "/no/such/file")
	_, err := testClient(t, r, fetch.Options{}).Resolve(t.Context(), Request{})
	wantError(t, err, "/no/such/file")
}

func TestALoanNamesNothingThatOnlyTheHostHas(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/detect", "#!/bin/sh\necho http://proxy.test:3128\n")
	writeFile(t, dir+"/client.pem", "a client's certificate")
	writeFile(t, dir+"/mirrors.list", "# ours\nfile:"+dir+"\tpriority:1\nhttps://mirror.test/debian\n")
	writeFile(t, dir+"/apt.conf", `Acquire::https::Proxy-Auto-Detect "`+dir+`/detect"; Acquire::https::mirror.test::SslCert "`+dir+`/client.pem";`)
	t.Setenv("APT_CONFIG", dir+"/apt.conf")
	loan, err := New(Config{Mirror: "mirror+file:" + dir + "/mirrors.list"}, fetch.Options{}).Lend(t.Context(), "/lent")
	if err != nil {
		t.Fatal(err)
	}
	var all string
	for _, content := range loan.Files {
		all += string(content)
	}
	for _, want := range []string{
		`Acquire::https::Proxy::mirror.test "http://proxy.test:3128";`, `Acquire::https::mirror.test::CaInfo "/lent/`,
		`Acquire::https::mirror.test::SslCert "/lent/`, "a client's certificate", "\nfile:/lent/repository0\tpriority:1\n",
	} {
		if !strings.Contains(all, want) {
			t.Errorf("no file has %q; the settings are:\n%s", want, loan.Files[loan.Config])
		}
	}
	if list := strings.TrimPrefix(loan.Sources[0].URL, "mirror+file:"); strings.Contains(all, dir) || loan.Files[list] == nil || loan.Mounts["/lent/repository0"] != dir {
		t.Errorf("got the source %s, the mounts %v and the settings:\n%s", loan.Sources[0].URL, loan.Mounts, loan.Files[loan.Config])
	}
}

func TestLentPasswordsAddToTheImagesOwn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); r.URL.Path != "/"+password {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write([]byte("content"))
	}))
	defer server.Close()
	host, root := t.TempDir(), t.TempDir()
	writeFile(t, host+"/passwords", "machine "+server.URL+"/hosts login me password hosts")
	writeFile(t, root+"/etc/apt/auth.conf", "machine "+server.URL+"/images login me password images")
	t.Setenv("NODEBAKE_APT_AUTH_FILE", host+"/passwords")
	loan, err := New(Config{Mirror: server.URL}, fetch.Options{}).Lend(t.Context(), root+"/lent")
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range loan.Files {
		writeFile(t, name, string(content))
	}
	writeFile(t, root+"/etc/apt/auth.conf.d/empty.conf", "")
	if err := os.Symlink(loan.Passwords, root+PasswordsLink); err != nil {
		t.Fatal(err)
	}
	t.Setenv("APT_CONFIG", loan.Config)
	for _, name := range []string{"/hosts", "/images"} {
		cmd := exec.CommandContext(t.Context(), aptHelper, "-o", "Dir::Etc="+root+"/etc/apt", "-o", "Acquire::http::Proxy::127.0.0.1=DIRECT", "download-file", server.URL+name, root+name)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
}
