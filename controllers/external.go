package controllers

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

// outsidePorts are the pods' ports for outside clients, who can be told from the others by nothing else.
var outsidePorts = config.ExternalPorts{Broker: 10921, QMQ: 20891, HTTP: 8090}

// externalPort is a port of the Service for outside clients, and the pods' port that it leads to.
type externalPort struct {
	port
	target uint16
}

var externalHTTP = externalPort{httpPort, outsidePorts.HTTP}

func (g *brokerGroup) externalPorts() (ports []externalPort) {
	if g.Spec.External == nil {
		return nil
	}
	for _, p := range []port{{"broker", defaultPorts.Broker}, {"nameserver", defaultPorts.NameServer}, {"vip", defaultPorts.VIP}} {
		ports = append(ports, externalPort{p, outsidePorts.Broker})
	}
	if g.Spec.External.Type == corev1.ServiceTypeNodePort {
		ports = ports[:1] // which is a name server too, and no node port is a well-known one
	}
	if g.Spec.External.Anonymous {
		ports = append(ports, externalPort{port{"qmq", defaultPorts.QMQ}, outsidePorts.QMQ}, externalHTTP)
	}
	return ports
}

func (s analyzerSet) externalPorts() []externalPort {
	if s.Spec.External == nil {
		return nil
	}
	return []externalPort{{port{"cat", defaultPorts.CAT}, defaultPorts.CAT}, externalHTTP}
}

// The Service remembers which of its labels and annotations are the spec's, so that others' are kept and a removed one goes.
const (
	annotationOwnLabels      = "millrace.dev/labels"
	annotationOwnAnnotations = "millrace.dev/annotations"
)

func buildExternalService(n names, spec *v1alpha1.External, ports []externalPort) *corev1.Service {
	service := buildClientService(n, nil)
	service.Name, service.Spec.Type, service.Spec.LoadBalancerClass = n.external(), spec.Type, spec.LoadBalancerClass
	keys := func(of map[string]string) string { return strings.Join(slices.Sorted(maps.Keys(of)), ",") }
	service.Labels = labels.Merge(spec.Labels, service.Labels)
	service.Annotations = labels.Merge(spec.Annotations, labels.Set{annotationOwnLabels: keys(spec.Labels), annotationOwnAnnotations: keys(spec.Annotations)})
	// Local keeps a client's own address, for access.anonymous.networks. A node port must work on every node.
	service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	if spec.Type == corev1.ServiceTypeNodePort {
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	}
	for _, network := range spec.SourceRanges {
		service.Spec.LoadBalancerSourceRanges = append(service.Spec.LoadBalancerSourceRanges, string(network))
	}
	for _, p := range ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: p.name, Port: int32(p.number), TargetPort: intstr.FromInt32(int32(p.target)), Protocol: corev1.ProtocolTCP,
		})
	}
	return service
}

func syncExternalService(have, want *corev1.Service) {
	for key := range strings.SplitSeq(have.Annotations[annotationOwnLabels], ",") {
		delete(have.Labels, key)
	}
	for key := range strings.SplitSeq(have.Annotations[annotationOwnAnnotations], ",") {
		delete(have.Annotations, key)
	}
	have.Labels, have.Annotations = labels.Merge(have.Labels, want.Labels), labels.Merge(have.Annotations, want.Annotations)
	for i, p := range want.Spec.Ports { // clients know the node ports
		if j := slices.IndexFunc(have.Spec.Ports, func(had corev1.ServicePort) bool { return had.Name == p.Name }); j >= 0 {
			want.Spec.Ports[i].NodePort = have.Spec.Ports[j].NodePort
		}
	}
	syncService(have, want)
	have.Spec.ExternalTrafficPolicy, have.Spec.LoadBalancerSourceRanges = want.Spec.ExternalTrafficPolicy, want.Spec.LoadBalancerSourceRanges
	// A cloud's webhook may have filled in a class.
	have.Spec.LoadBalancerClass = cmp.Or(want.Spec.LoadBalancerClass, have.Spec.LoadBalancerClass)
}

func (p *pass) ensureExternalService(ctx context.Context) error {
	defer func() { p.server.publishExternal(p.outside) }()
	if p.spec.External == nil {
		return p.discard(ctx, p.names.external(), &corev1.Service{})
	}
	service, err := ensure(ctx, p, buildExternalService(p.names, p.spec.External, p.server.externalPorts()), syncExternalService)
	if err != nil {
		return err
	}
	if p.outside = outsideAddress(p.spec.External, service); p.outside.Host == "" {
		p.fault = notReady(v1alpha1.ReasonAddressPending,
			"Service %s has no outside address yet; if this lasts, its events say why, or the cluster has no load balancers: use type NodePort", service.Name)
	}
	return nil
}

// outsideAddress is empty while a load balancer has none.
func outsideAddress(spec *v1alpha1.External, service *corev1.Service) config.ExternalAddress {
	address := config.ExternalAddress{Host: spec.Host}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		address.Host = cmp.Or(address.Host, ipv4(ingress.IP), ingress.Hostname)
	}
	if address.Host == "" {
		return address
	}
	ports := map[string]uint16{}
	for _, p := range service.Spec.Ports {
		number := p.Port
		if service.Spec.Type == corev1.ServiceTypeNodePort {
			number = p.NodePort
		}
		ports[p.Name] = uint16(number) //nolint:gosec // The API server has checked its range.
	}
	address.Broker, address.QMQ, address.CAT, address.HTTP = ports["broker"], ports["qmq"], ports["cat"], ports["http"]
	return address
}

// ipv4 returns host if it is such an address.
func ipv4(host string) string {
	if addr, _ := netip.ParseAddr(host); addr.Is4() {
		return host
	}
	return ""
}

// configureOutside tells the group where outside clients reach the others, since its routes name them all.
func (g *brokerGroup) configureOutside(ctx context.Context, cfg *config.Config) error {
	if g.Spec.External == nil {
		return nil
	}
	cfg.External.Groups = map[string]config.ExternalAddress{}
	for _, other := range g.others {
		if other.Spec.External == nil {
			g.fault = cmp.Or(g.fault, notReady(v1alpha1.ReasonPartlyExternal,
				"outside clients cannot reach BrokerGroup %s, which holds a share of this cluster's topics: give it spec.external too", other.Name))
			continue
		}
		service, err := find(ctx, g.pass, g.namesOf(other.Name).external(), &corev1.Service{})
		if err != nil {
			return err
		}
		if service != nil && metav1.IsControlledBy(service, &other) {
			cfg.External.Groups[other.Name] = outsideAddress(other.Spec.External, service)
		}
	}
	return nil
}

func (g *brokerGroup) publishExternal(at config.ExternalAddress) {
	var a v1alpha1.BrokerAddresses
	if at.Host != "" {
		port := defaultPorts.NameServer
		if g.Spec.External.Type == corev1.ServiceTypeNodePort {
			port = at.Broker
		}
		a.NameServer = hostPort(at.Host, port)
		if a.NameServerURL = "http://" + a.NameServer; ipv4(at.Host) != "" {
			a.NameServerIP = a.NameServer
		}
		if at.QMQ != 0 {
			a.QMQMeta = "http://" + hostPort(at.Host, at.HTTP) + "/meta/address"
		}
	}
	g.Status.ExternalAddresses = a
}

func (s analyzerSet) publishExternal(at config.ExternalAddress) {
	s.Status.ExternalAddresses = v1alpha1.AnalyzerAddresses{IP: ipv4(at.Host), Host: at.Host, Port: int32(at.CAT), HTTPPort: int32(at.HTTP)}
}
