package controllers

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/millrace/millrace/api/v1alpha1"
)

const labelCluster = "millrace.dev/cluster"

// clusterLabels select the pods of all a cluster's groups. The suffix makes a label's value of any name.
func clusterLabels(cluster string) labels.Set {
	return labels.Set{labelName: "millrace", labelManagedBy: operatorName, labelCluster: cluster + "-cluster"}
}

// buildClusterService leads to every group's name and meta servers, so that its address outlives any one group.
func buildClusterService(n names, cluster string) *corev1.Service {
	service := buildClientService(n, []port{{"nameserver", defaultPorts.NameServer}, httpPort})
	service.Labels, service.Spec.Selector = clusterLabels(cluster), clusterLabels(cluster)
	service.Name = strings.ToLower(strings.ReplaceAll(service.Labels[labelCluster], "_", "-"))
	return service
}

// ensureClusterService makes each group an owner, and none the controller, so that the Service goes with
// the last. The groups have addresses of their own, so a name that is taken keeps no change from the pods.
func (g *brokerGroup) ensureClusterService(ctx context.Context) error {
	want := buildClusterService(g.names, g.Spec.Cluster)
	have, err := lookUp(ctx, g.pass, want.Name, &corev1.Service{})
	if err != nil {
		return err
	}
	save := func() error { return g.client.Update(ctx, have) }
	if have == nil {
		have, save = want, func() error { return g.client.Create(ctx, want) }
	} else if have.Labels[labelCluster] != want.Labels[labelCluster] {
		g.Status.ClusterAddresses = v1alpha1.BrokerAddresses{}
		g.fault = notReady(v1alpha1.ReasonNameTaken, "Service %s belongs to something else: remove that, or use another spec.cluster", want.Name)
		return nil
	}

	before := have.DeepCopy()
	syncService(have, want)
	if err = controllerutil.SetOwnerReference(g.BrokerGroup, have, g.client.Scheme()); err == nil && !equality.Semantic.DeepEqual(before, have) {
		err = save()
	}
	if err != nil {
		return fmt.Errorf("Service %s: %w", want.Name, err) //nolint:staticcheck // the kind's name
	}
	g.Status.ClusterAddresses = brokerAddresses(g.names.serviceHost(have.Name), have.Spec.ClusterIP)
	return nil
}
