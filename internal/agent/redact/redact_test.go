package redact

import (
	"strings"
	"testing"
)

func TestAll(t *testing.T) {
	body := strings.Repeat("SECRET", 10)
	for _, text := range []string{
		"token abcdef.0123456789secret.",
		"the known-SECRET, and known",
		"-----BEGIN EC PRIVATE KEY-----\n" + body + "\nSECRET==\n-----END EC PRIVATE KEY-----",
		"t p[1]: -----BEGIN PRIVATE KEY-----\nt p[1]: " + body + "\nt p[1]: SECRET\nt p[1]: -----END PRIVATE KEY-----",
		"-----BEGIN OPENSSH PRIVATE KEY-----\n" + body,
		`msg="-----BEGIN PRIVATE KEY-----\nSECRET\n-----END PRIVATE KEY-----"`,
		`HTTP_PROXY="http://u:SEC@SECRET@p:1"`,
		"GET https://blob.test/a?sv=1&sig=SECRET failed",
		"eyJhbGciOiJSUzI1.eyJSECRETSECRET.SECRET",
		"Authorization: Bearer SECRET", `"Authorization":["Basic SECRET"]`,
		`password = 'a SECRET'`, `"token": "a\" SECRET"`, `config="{\"password\":\"a SECRET\"}"`,
		"client-key-data: SECRET", "AWS_SECRET_ACCESS_KEY=SECRET", "//srv/a /a cifs password=SECRET,rw 0 0",
		"usermod -p '$6$SECRET$" + body + "' ops", "echo ops:SECRET | chpasswd", "chpasswd <<< ops:SECRET",
		"kubeadm join --certificate-key SECRET", "Using certificate key:\nt p[1]: " + strings.Repeat("5ec", 21) + "5",
	} {
		got := All(text+"\nnext line", []string{"known", "known-SECRET", ""})
		if strings.Contains(got, "9secret") || strings.Contains(strings.Replace(got, "AWS_SECRET", "", 1), "SECRET") ||
			strings.Contains(got, "5ec") || !strings.Contains(got, Mark) || !strings.HasSuffix(got, "\nnext line") {
			t.Errorf("%q became %q", text, got)
		}
	}
	const plain = `refuses the bootstrap token with the ID abcdef at https://10.0.0.1:6443/api?watch=true, for image@sha256:0123`
	if got := All(plain, nil); got != plain {
		t.Errorf("%q became %q", plain, got)
	}
}

func FuzzAll(f *testing.F) {
	f.Add("-----BEGIN PRIVATE KEY-----\n", " password=")
	f.Fuzz(func(t *testing.T, before, after string) {
		if got := All(before+"hunter2"+after, []string{"hunter2"}); strings.Contains(got, "hunter2") {
			t.Errorf("the secret is in %q", got)
		}
	})
}

func TestHasSecret(t *testing.T) {
	for text, want := range map[string]bool{
		"password=p4ss":                            true,
		"# abcdef.0123456789abcdef":                true,
		"# https://a.test/b?sig=abc":               true,
		"http://user:p4ss@proxy.test":              true,
		"# no token: it comes from SSM":            false,
		"automountServiceAccountToken: false":      false,
		"echo 'root:p4ss' | sudo chpasswd":         true,
		`chpasswd <<< "root:p4ss"`:                 true,
		`echo "root:$PASSWORD" | chpasswd`:         false,
		`chpasswd <<< "root:$PASSWORD"`:            false,
		"cat /run/logins | chpasswd":               false,
		"password=$1$2":                            false,
		"token=$1$A_LONG_NAME_OF_A_SHELL_VARIABLE": false,
		"kubeadm join --token $T":                  false,
		"TOKEN=$(curl http://a.test/?version=1)":   false,
	} {
		if got := HasSecret(text); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}

func TestPasswordHashIsNotAShellVariable(t *testing.T) {
	digest := strings.Repeat("aB3./", 9)
	for _, prefix := range []string{
		"$1$salt$", "$2b$12$", "$2y$10$", "$5$salt$", "$6$salt$", "$6$rounds=4096$salt$", "$7$CU..../....salt$", "$y$j9T$salt$",
		"$gy$j9T$salt$", "$sha1$40000$salt$", "$md5,rounds=5000$salt$$", "$apr1$salt$", "$argon2id$v=19$m=65536,t=3,p=4$salt$", `\$6\$salt\$`,
	} {
		for _, before := range []string{"passwd: ", "PASSWORD=", "usermod -p ", "root:", "# "} {
			text := before + prefix + digest
			if got := Known(text, nil); !HasSecret(text) || got != before+Mark {
				t.Errorf("%q: HasSecret is %t, and it became %q", text, HasSecret(text), got)
			}
		}
	}
}
