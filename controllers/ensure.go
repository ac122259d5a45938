package controllers

import (
	"context"
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

func (p *pass) ensureServices(ctx context.Context) error {
	if _, err := ensure(ctx, p, buildHeadlessService(p.names, p.server.ports()), syncService); err != nil {
		return err
	}
	service, err := ensure(ctx, p, buildClientService(p.names, p.server.ports()), syncService)
	if err != nil {
		return err
	}
	p.clusterIP = service.Spec.ClusterIP
	p.server.publish(p.names.host(), p.clusterIP, p.httpURL(p.names.host()))
	return nil
}

func (p *pass) ensureConfig(ctx context.Context) error {
	cfg := p.baseConfig()
	if err := p.server.configure(ctx, p, &cfg); err != nil {
		return err
	}
	if err := p.configureFormat(ctx, &cfg); err != nil {
		return err
	}
	if err := p.ensureUsers(ctx, cfg.Access.Users); err != nil {
		return err
	}
	want, err := buildConfigMap(p.names, cfg)
	if err != nil {
		return err
	}
	p.config = cfg
	p.configMap, err = ensure(ctx, p, want, func(have, want *corev1.ConfigMap) {
		noteShortenedLists(have, cfg)
		p.filesChanged = p.filesChanged || !maps.Equal(have.Data, want.Data)
		have.Data = want.Data
	})
	if err == nil && p.filesChanged {
		p.hurryKubelets(ctx)
	}
	return err
}

// hurryKubelets touches each pod, which makes its kubelet refresh the mounted files at
// once. Without that it does so within about a minute, so a failure here does no harm.
func (p *pass) hurryKubelets(ctx context.Context) {
	touch := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"metadata": {"annotations": {"millrace.dev/files-changed-at": %q}}}`, time.Now().UTC().Format(time.RFC3339Nano)))
	for _, m := range p.members {
		if m.present() {
			_ = p.client.Patch(ctx, m.pod.DeepCopy(), touch)
		}
	}
}

func (p *pass) ensureStatefulSet(ctx context.Context) error {
	template, err := buildPodTemplate(p.names, p.spec, p.image, p.server, p.config)
	if err != nil {
		return err
	}
	if err := p.renewClaimTemplate(ctx); err != nil {
		return err
	}
	if p.restoring > 0 {
		p.size = p.restoring
		p.addRestore(&template)
	}
	p.statefulSet, err = ensure(ctx, p, buildStatefulSet(p.names, p.spec, p.size, template), syncStatefulSet)
	return err
}

func syncService(have, want *corev1.Service) {
	have.Spec.Type = want.Spec.Type
	have.Spec.Ports = want.Spec.Ports
	have.Spec.Selector = want.Spec.Selector
	have.Spec.PublishNotReadyAddresses = want.Spec.PublishNotReadyAddresses
}

func syncStatefulSet(have, want *appsv1.StatefulSet) {
	have.Spec.Replicas = want.Spec.Replicas
	have.Spec.UpdateStrategy = want.Spec.UpdateStrategy
	have.Spec.PersistentVolumeClaimRetentionPolicy = want.Spec.PersistentVolumeClaimRetentionPolicy
	// What we leave unset is not compared, so the API server's defaults and the mark
	// of `kubectl rollout restart` stay. The template's hash shows up a removed field.
	if !equality.Semantic.DeepDerivative(want.Spec.Template, have.Spec.Template) {
		have.Spec.Template = want.Spec.Template
	}
}

// ensure creates want, or lets sync copy the fields that we manage into the object
// that exists. It writes only if something changed, and returns what is stored.
func ensure[T any, P interface {
	*T
	client.Object
}](ctx context.Context, p *pass, want P, sync func(have, want P)) (P, error) {
	owner := p.server.object()
	kind, err := p.client.GroupVersionKindFor(want)
	if err != nil {
		return nil, err
	}
	describe := func(err error) error {
		if err == nil {
			return nil
		}
		return fmt.Errorf("%s %s: %w", kind.Kind, want.GetName(), err)
	}

	have, err := lookUp(ctx, p, want.GetName(), P(new(T)))
	if err != nil {
		return nil, describe(err)
	}
	if have == nil {
		if err := controllerutil.SetControllerReference(owner, want, p.client.Scheme()); err != nil {
			return nil, describe(err)
		}
		return want, describe(p.client.Create(ctx, want))
	}

	// Our labels without our reference mark an orphan, as after a restore from backup.
	before := have.DeepCopyObject()
	ours := metav1.IsControlledBy(have, owner) || p.names.labels().AsSelector().Matches(labels.Set(have.GetLabels()))
	if !ours || controllerutil.SetControllerReference(owner, have, p.client.Scheme()) != nil {
		return nil, describe(fmt.Errorf("%w by something else: remove that, or give this object another name", errNameTaken))
	}
	have.SetLabels(labels.Merge(have.GetLabels(), want.GetLabels()))
	sync(have, want)
	if equality.Semantic.DeepEqual(before, have) {
		return have, nil
	}
	return have, describe(p.client.Update(ctx, have))
}

// discard deletes a child that the spec no longer asks for, if it is this object's.
func (p *pass) discard(ctx context.Context, name string, kind client.Object) error {
	have, err := find(ctx, p, name, kind)
	if have == nil || !metav1.IsControlledBy(have, p.server.object()) {
		return err
	}
	return client.IgnoreNotFound(p.client.Delete(ctx, have, client.Preconditions{UID: new(have.GetUID())}))
}
