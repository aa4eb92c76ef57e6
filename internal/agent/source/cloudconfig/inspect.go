package cloudconfig

import (
	"slices"

	"github.com/nodebake/nodebake/internal/agent/source/dialect"
)

func Inspect(document []byte) (dialect.Summary, error) {
	c, _, err := Parse(string(document))
	if err != nil {
		return dialect.Summary{}, err
	}
	return dialect.Summary{Secrets: c.secrets(), DeferredFiles: c.deferredFiles(), Scripts: slices.Concat(c.BootCmd, c.RunCmd)}, nil
}

// secrets returns kubeadm's token and certificate key, and the users' password hashes.
func (c *Config) secrets() []string {
	all := c.Kubeadm().Secrets
	for _, user := range c.Users {
		if len(user.Passwd) > len("!!") {
			all = append(all, user.Passwd)
		}
	}
	return all
}

func (c *Config) deferredFiles() []dialect.File {
	var files []dialect.File
	for _, f := range c.Files {
		files = append(files, dialect.File{Path: f.Path, Content: f.Content, Mode: f.Mode})
	}
	return files
}
