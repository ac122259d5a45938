package controllers

import (
	"cmp"
	"context"
	"crypto/rand"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

// These Secrets serve a whole namespace. Their names are fixed so that RBAC can keep the
// operator from all others, and so that no change of users is a change to a pod.
const (
	adminSecret       = "millrace-admin"
	applicationSecret = "millrace-application"
	usersSecret       = "millrace-users"
	tokensSecret      = "millrace-tokens" //nolint:gosec // It is a name.

	adminKey, applicationKey = "admin", "application"

	partUserKey, partUserSecret, partCredentials = "key", "secret", "credentials.yaml"

	clientTLSVolume = "millrace-tls"
)

// ownSecrets holds the Secret of each generated user.
var ownSecrets = map[string]string{adminKey: adminSecret, applicationKey: applicationSecret}

// mounted returns where a pod finds one key of a volume.
func mounted(volume, key string) string { return path.Join("/etc", volume, key) }

func tokenFile(key v1alpha1.TokenKey) string {
	if key == "" {
		return ""
	}
	return mounted(tokensSecret, string(key))
}

func mountSecret(pod *corev1.PodSpec, volume string, source corev1.SecretVolumeSource) {
	source.DefaultMode = new(int32(0o440))
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Secret: &source}})
	container := &pod.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: mounted(volume, ""), ReadOnly: true})
}

// mountAccess gives a pod the secrets and the certificate that configureAccess names.
func mountAccess(pod *corev1.PodSpec, tls *v1alpha1.TLS) {
	for _, name := range []string{adminSecret, applicationSecret, usersSecret, tokensSecret} {
		// Optional, so that deleting one that is not in use keeps no pod from starting.
		mountSecret(pod, name, corev1.SecretVolumeSource{SecretName: name, Optional: new(true)})
	}
	if tls != nil {
		mountSecret(pod, clientTLSVolume, corev1.SecretVolumeSource{SecretName: tls.SecretName})
	}
	// For the commands that `kubectl exec` runs. Whoever may do that can read the file anyway.
	container := &pod.Containers[0]
	container.Env = append(container.Env, corev1.EnvVar{Name: "MILLRACE_CREDENTIALS", Value: mounted(adminSecret, partCredentials)})
}

// configureAccess adds the administrator to the users, gives each the file of its secret, and sets TLS.
func (p *pass) configureAccess(cfg *config.Config) {
	cfg.Access.Users = slices.Insert(cfg.Access.Users, 0, config.User{Key: adminKey, Administrator: true})
	for i := range cfg.Access.Users {
		u := &cfg.Access.Users[i]
		if u.SecretFile = mounted(usersSecret, u.Key); ownSecrets[u.Key] != "" {
			u.SecretFile = mounted(ownSecrets[u.Key], partUserSecret)
		}
	}
	if tls := p.spec.TLS; tls != nil {
		cfg.TLS = config.TLS{Mode: config.TLSMode(tls.Mode), Cert: mounted(clientTLSVolume, corev1.TLSCertKey), Key: mounted(clientTLSVolume, corev1.TLSPrivateKeyKey)}
	}
}

// ensureUsers generates each secret that is missing. It keeps those that it finds, so
// that an owner can bring or change one.
func (p *pass) ensureUsers(ctx context.Context, users []config.User) error {
	var listed []string
	for _, u := range users {
		if ownSecrets[u.Key] == "" {
			listed = append(listed, u.Key)
			continue
		}
		err := p.editSecret(ctx, ownSecrets[u.Key], func(s *corev1.Secret) error {
			secret, unfit := keepSecret(s, partUserSecret)
			file, err := yaml.Marshal(config.Credentials{Key: u.Key, Secret: secret})
			s.Data[partUserKey], s.Data[partCredentials] = []byte(u.Key), file
			return cmp.Or(unfit, err)
		})
		if err != nil {
			return err
		}
	}
	if len(listed) == 0 {
		return nil
	}
	return p.editSecret(ctx, usersSecret, func(s *corev1.Secret) error {
		for _, key := range listed {
			if _, err := keepSecret(s, key); err != nil {
				return err
			}
		}
		return nil
	})
}

func keepSecret(s *corev1.Secret, key string) (config.Secret, error) {
	if len(s.Data[key]) == 0 {
		s.Data[key] = []byte(rand.Text())
	}
	secret := config.SecretIn(s.Data[key])
	if len(secret) < config.MinSecretBytes {
		return "", notReady(v1alpha1.ReasonInvalidSpec, "%s in Secret %s has under %d characters: lengthen it, or remove it to have one generated", key, s.Name, config.MinSecretBytes)
	}
	return secret, nil
}

func (p *pass) httpURL(host string) string {
	if tls := p.spec.TLS; tls != nil && config.TLSMode(tls.Mode) == config.TLSRequired {
		return "https://" + hostPort(host, defaultPorts.HTTP)
	}
	return "http://" + hostPort(host, defaultPorts.HTTP)
}
