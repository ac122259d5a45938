package controllers

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// secretNames are all that the operator's role lets it read.
var secretNames = []string{caSecret, tlsSecret, providedSecret, adminSecret, applicationSecret, usersSecret}

// secretCache has a watch for each name, since RBAC allows one only if it selects a single name.
type secretCache struct {
	byName map[string]client.Reader
	// writing keeps the objects of a namespace from losing to each other over its Secrets, again and again.
	writing sync.Mutex
}

func watchSecrets(mgr manager.Manager, namespaces map[string]cache.Config) (*secretCache, error) {
	secrets := &secretCache{byName: map[string]client.Reader{}}
	for _, name := range secretNames {
		c, err := cache.New(mgr.GetConfig(), cache.Options{
			HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
			DefaultNamespaces:            maps.Clone(namespaces),
			DefaultFieldSelector:         fields.OneTermEqualSelector("metadata.name", name),
			DefaultTransform:             cache.TransformStripManagedFields(),
			DefaultUnsafeDisableDeepCopy: new(true),
		})
		if err != nil {
			return nil, err
		}
		_, err = c.GetInformer(context.Background(), &corev1.Secret{})
		if err := errors.Join(err, mgr.Add(earlyCache{c})); err != nil {
			return nil, err
		}
		secrets.byName[name] = c
	}
	return secrets, nil
}

// earlyCache is filled before the manager starts any controller.
type earlyCache struct{ cache.Cache }

func (c earlyCache) GetCache() cache.Cache { return c.Cache }

// get returns an empty Secret if there is none. The result shares its maps with the cache.
func (c *secretCache) get(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	return readSecret(ctx, c.byName[name], namespace, name)
}

func readSecret(ctx context.Context, from client.Reader, namespace, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	secret.Namespace, secret.Name = namespace, name
	secret.Labels = map[string]string{labelName: "millrace", labelManagedBy: operatorName}
	var stored corev1.Secret
	if err := from.Get(ctx, client.ObjectKeyFromObject(secret), &stored); err != nil {
		return secret, client.IgnoreNotFound(err)
	}
	return &stored, nil
}

// editSecret creates or updates a Secret, if edit changes its data. edit runs on the cache's
// copy, and if that would change, again on what is stored. The Secret has no owner, and so outlives its users.
func (p *pass) editSecret(ctx context.Context, name string, edit func(*corev1.Secret) error) error {
	try := func(from client.Reader) (secret *corev1.Secret, changed bool, err error) {
		if secret, err = readSecret(ctx, from, p.names.namespace, name); err != nil {
			return nil, false, err
		}
		before := secret.Data
		secret.Data = make(map[string][]byte, len(before))
		maps.Copy(secret.Data, before)
		err = edit(secret)
		return secret, err == nil && !maps.EqualFunc(before, secret.Data, bytes.Equal), err
	}
	if _, changed, err := try(p.secrets.byName[name]); !changed {
		return err
	}

	p.secrets.writing.Lock()
	defer p.secrets.writing.Unlock()
	switch secret, changed, err := try(p.uncached); {
	case !changed:
		return err
	case secret.ResourceVersion == "":
		return p.client.Create(ctx, secret)
	default:
		p.filesChanged = true
		return p.client.Update(ctx, secret)
	}
}
