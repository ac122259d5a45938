package controllers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/replica/peer/pki"
)

func TestNetworkPolicy(t *testing.T) {
	g := newNamespace(t).runGroup("a", lone)
	rules := get[networkingv1.NetworkPolicy](g.namespace, "a-broker").Spec.Ingress
	require.Equal(t, 7700, rules[0].Ports[0].Port.IntValue())
	require.Nil(t, rules[0].From[0].NamespaceSelector, "only this namespace's brokers")
	require.Equal(t, "millrace-system", rules[0].From[1].NamespaceSelector.MatchLabels[corev1.LabelMetadataName])
	require.Empty(t, rules[1].From)
	require.Len(t, rules[1].Ports, 5)

	g.apply(broker, "a", `{replicas: 1, networkPolicy: {clients: [{podSelector: {matchLabels: {app: shop}}}]}}`)
	g.await(v1alpha1.ReasonServing, "")
	require.Equal(t, "shop", get[networkingv1.NetworkPolicy](g.namespace, "a-broker").Spec.Ingress[1].From[0].PodSelector.MatchLabels["app"])
	g.apply(broker, "a", `{replicas: 1, networkPolicy: {disabled: true}}`)
	g.await(v1alpha1.ReasonServing, "")
	require.True(t, apierrors.IsNotFound(kube.Get(t.Context(), g.key("a-broker"), &networkingv1.NetworkPolicy{})))
}

// RocketMQ's operator hands outside clients the addresses of pods.
func TestOutsideClientsAreGivenEveryGroupsOutsideAddress(t *testing.T) {
	ns := newNamespace(t)
	a := ns.newGroup("a", `{replicas: 1, external: {anonymous: true, annotations: {lb: internal}}}`)
	a.run(0, podReady)
	a.await(v1alpha1.ReasonAddressPending, "a-broker-external")
	service := get[corev1.Service](ns, "a-broker-external")
	require.Equal(t, "internal", service.Annotations["lb"])
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.7"}}
	require.NoError(t, kube.Status().Update(t.Context(), service))
	a.await(v1alpha1.ReasonServing, "")
	require.Equal(t, config.ExternalAddress{Host: "192.0.2.7", Broker: 10911, QMQ: 20881, HTTP: 8080}, ns.config("a-broker").External.Address)
	require.Equal(t, "http://192.0.2.7:9876", get[v1alpha1.BrokerGroup](ns, "a").Status.ExternalAddresses.NameServerURL)

	ns.apply(broker, "b", lone)
	a.await(v1alpha1.ReasonPartlyExternal, "BrokerGroup b")
	ns.apply(broker, "b", `{replicas: 1, external: {type: NodePort, host: nodes.example.test}}`)
	nodePort := get[corev1.Service](ns, "b-broker-external").Spec.Ports[0].NodePort
	ns.eventually(func(c *assert.CollectT) {
		require.Equal(c, config.ExternalAddress{Host: "nodes.example.test", Broker: uint16(nodePort)}, ns.config("a-broker").External.Groups["b"])
	})

	ns.apply(broker, "a", `{replicas: 1, external: {anonymous: true}}`)
	a.await(v1alpha1.ReasonServing, "")
	after := get[corev1.Service](ns, "a-broker-external")
	require.NotContains(t, after.Annotations, "lb")
	require.Equal(t, service.Spec.Ports, after.Spec.Ports)
	a.requireKept(0)
}

func TestProvidedCertificateIsUsedAndABadOneIsNot(t *testing.T) {
	ns := newNamespace(t)
	ca, err := pki.NewCA(time.Now())
	require.NoError(t, err)
	own, err := pki.Issue(ca, time.Now(), 48*time.Hour)
	require.NoError(t, err)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Name: providedSecret},
		Data:       map[string][]byte{partTrusted: ca.Cert, partCert: own.Cert, partKey: own.Key},
	}
	require.NoError(t, kube.Create(t.Context(), secret))
	g := ns.runGroup("a", lone)
	require.Equal(t, own.Cert, get[corev1.Secret](ns, tlsSecret).Data["DefaultCluster."+partCert])
	require.WithinDuration(t, time.Now().Add(48*time.Hour), get[v1alpha1.BrokerGroup](ns, "a").Status.CertificateExpiresAt.Time, time.Hour)

	secret.Data[partKey] = ca.Key
	require.NoError(t, kube.Update(t.Context(), secret))
	g.await(v1alpha1.ReasonInvalidCertificate, providedSecret)
	require.Equal(t, own.Key, get[corev1.Secret](ns, tlsSecret).Data["DefaultCluster."+partKey])
	g.requireKept(0)
}
