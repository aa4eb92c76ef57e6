package joinconfig

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/clusterinfo"
	"github.com/nodebake/nodebake/internal/agent/kubeadm"
)

const (
	certsSecret = "kubeadm-certs"
	kubeadmPKI  = "/etc/kubernetes/pki"
)

// sharedCerts is the Secret that "kubeadm join --control-plane" downloads.
type sharedCerts struct {
	// key is in hexadecimal.
	key string
	// encrypted holds each file as a nonce and its AES-GCM ciphertext.
	encrypted map[string][]byte
	// owners are the tokens that keep an earlier upload with this key from being collected.
	owners []owner
}

// findCerts takes the files from a directory or, if the user has the key, from an
// earlier upload. No API serves them: they are only on the members' disks.
func (e *enrollment) findCerts(ctx context.Context, dir, key string, ca []byte) (*sharedCerts, error) {
	cluster, err := e.kubeadmCluster(ctx)
	if err != nil {
		return nil, fmt.Errorf("read kube-system/kubeadm-config: %w; only a control plane that kubeadm made takes new members", err)
	}
	if cluster.Endpoint == "" {
		return nil, errors.New("the cluster has no controlPlaneEndpoint, so its control plane can have only one member; " +
			"start one with controlPlane.endpoint")
	}

	certs := &sharedCerts{key: cmp.Or(key, newKey())}
	raw, err := hex.DecodeString(certs.key)
	if err != nil || len(raw) != keySize {
		return nil, errors.New("controlPlane.certificateKey: want 64 hexadecimal digits")
	}
	block, err := aes.NewCipher(raw)
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}

	var earlier secret
	if err := e.api.do(ctx, http.MethodGet, secrets+"/"+certsSecret, nil, &earlier); err != nil && !hasStatus(err, http.StatusNotFound) {
		return nil, fmt.Errorf("read kube-system/%s: %w", certsSecret, err)
	}
	_, err = gcm.Open(nil, nil, earlier.Data["ca.key"], nil)
	sameKey := err == nil
	if sameKey {
		certs.owners = earlier.Metadata.OwnerReferences
	}

	files, err := readCerts(cmp.Or(dir, kubeadmPKI), cluster, ca)
	switch {
	case err != nil && dir == "" && sameKey:
		certs.encrypted = earlier.Data
		return certs, nil
	case err != nil:
		return nil, fmt.Errorf("a new member needs the control plane's keys, which no API serves: %w\n"+
			"Run this on a member, or give --certs-dir a copy of a member's %s. Or run \"kubeadm init phase upload-certs --upload-certs\" there, "+
			"and put the key that it prints in controlPlane.certificateKey of the file given to --from", err, kubeadmPKI)
	case !sameKey && earlier.Data != nil:
		e.warn("this replaces the certificates that were uploaded with another key, so earlier configs for %s stop working; "+
			"to keep a key, give such a config to --from", e.Role)
	}
	certs.encrypted = map[string][]byte{}
	for name, data := range files {
		certs.encrypted[name] = gcm.Seal(nil, nil, data, nil)
	}
	return certs, nil
}

func (e *enrollment) kubeadmCluster(ctx context.Context) (kubeadm.Cluster, error) {
	var settings configMap
	if err := e.api.do(ctx, http.MethodGet, configMaps+"/kubeadm-config", nil, &settings); err != nil {
		return kubeadm.Cluster{}, err
	}
	return kubeadm.ParseCluster(settings.Data["ClusterConfiguration"])
}

const keySize = 32

func newKey() string {
	key := make([]byte, keySize)
	_, _ = rand.Read(key) // it never fails
	return hex.EncodeToString(key)
}

func readCerts(dir string, cluster kubeadm.Cluster, ca []byte) (map[string][]byte, error) {
	files, paths := map[string][]byte{}, cluster.SharedFiles()
	for _, key := range slices.Sorted(maps.Keys(paths)) {
		path := strings.TrimPrefix(paths[key], kubeadmPKI+"/")
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		var err error
		if files[key], err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	_, hashes := clusterinfo.Pinned(files["ca.crt"], "")
	_, clusters := clusterinfo.Pinned(ca, "")
	if len(hashes) == 0 || !slices.Contains(clusters, hashes[0]) {
		return nil, fmt.Errorf("%s is not this cluster's CA", filepath.Join(dir, "ca.crt"))
	}
	return files, nil
}

// uploadCerts makes the token an owner of the Secret, so that it goes when the last such token has expired.
func (e *enrollment) uploadCerts(ctx context.Context, certs *sharedCerts, token metadata) error {
	const (
		name = "kubeadm:" + certsSecret
		rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/"
	)
	if err := e.api.put(ctx, rbac+"roles", name, json.RawMessage(`{"metadata": {"name": "`+name+`"},
		"rules": [{"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["`+certsSecret+`"], "verbs": ["get"]}]}`)); err != nil {
		return err
	}
	if err := e.api.put(ctx, rbac+"rolebindings", name, json.RawMessage(`{"metadata": {"name": "`+name+`"},
		"subjects": [{"kind": "Group", "name": "`+tokenGroup+`"}], "roleRef": {"kind": "Role", "name": "`+name+`"}}`)); err != nil {
		return err
	}
	owners := append([]owner{{APIVersion: "v1", Kind: "Secret", Name: token.Name, UID: token.UID}}, certs.owners...)
	return e.api.put(ctx, secrets, certsSecret, secret{Metadata: metadata{Name: certsSecret, OwnerReferences: owners}, Data: certs.encrypted})
}
