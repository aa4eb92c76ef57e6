//go:build linux

package moto

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/awsapi"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
)

// URL is the emulator's own address.
func (m *Cloud) URL() string { return m.url }

func (m *Cloud) client(region string) awsapi.Client {
	return awsapi.Client{Region: region, Endpoint: m.url, Credentials: func(context.Context) (awsapi.Credentials, error) {
		return awsapi.Credentials{AccessKeyID: fakeaws.AccessKey}, nil
	}}
}

// Parameter returns a parameter's value, or "" if there is none.
func (m *Cloud) Parameter(region, name string) string {
	m.t.Helper()
	var out struct{ Parameters []struct{ Value string } }
	client := m.client(region)
	if err := client.JSON(m.t.Context(), "ssm", "AmazonSSM.GetParameters", struct{ Names []string }{[]string{name}}, &out); err != nil {
		m.t.Error(err)
	}
	if len(out.Parameters) == 0 {
		return ""
	}
	return out.Parameters[0].Value
}

// Secrets returns the names in Secrets Manager and in Parameter Store, also of secrets that could still be restored.
func (m *Cloud) Secrets(region string) []string {
	m.t.Helper()
	client := m.client(region)
	var out struct{ SecretList, Parameters []struct{ Name string } }
	if err := client.JSON(m.t.Context(), "secretsmanager", "secretsmanager.ListSecrets", struct{ IncludePlannedDeletion bool }{true}, &out); err != nil {
		m.t.Error(err)
	}
	if err := client.JSON(m.t.Context(), "ssm", "AmazonSSM.DescribeParameters", struct{}{}, &out); err != nil {
		m.t.Error(err)
	}
	var names []string
	for _, secret := range append(out.SecretList, out.Parameters...) {
		names = append(names, secret.Name)
	}
	return names
}
