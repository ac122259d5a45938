package controllers

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

func setupBrokerGroups(mgr manager.Manager, image Image) error {
	b, r := newController(mgr, image, func() server { return brokerGroup{&v1alpha1.BrokerGroup{}} })
	return b.Complete(r)
}

type brokerGroup struct{ *v1alpha1.BrokerGroup }

func (g brokerGroup) object() client.Object { return g.BrokerGroup }

func (brokerGroup) component() string { return "broker" }

func (brokerGroup) ports() []port {
	return []port{{"nameserver", defaultPorts.NameServer}, {"broker", defaultPorts.Broker}, {"vip", defaultPorts.VIP}, httpPort}
}

func (g brokerGroup) configure(_ context.Context, p *pass, cfg *config.Config) error {
	var parse parser
	cfg.Broker.Enabled = true
	cfg.Broker.Name = g.Name
	cfg.Broker.Cluster = g.Spec.Cluster
	cfg.Broker.Retention = parse.duration(g.Spec.Retention)
	cfg.Broker.MaxDisk = p.diskBudget()
	cfg.Access.Anonymous.Topics = g.Spec.Access.Anonymous.Topics
	cfg.Access.Anonymous.Networks = parse.networks(g.Spec.Access.Anonymous.Networks)
	return parse.check(cfg)
}

func (g brokerGroup) publish(host, ip string) {
	g.Status.Addresses = v1alpha1.BrokerAddresses{
		NameServer:    hostPort(host, defaultPorts.NameServer),
		NameServerURL: "http://" + hostPort(host, defaultPorts.NameServer),
		NameServerIP:  hostPort(ip, defaultPorts.NameServer),
		HTTP:          "http://" + hostPort(host, defaultPorts.HTTP),
	}
}

func (g brokerGroup) readyMessage() string {
	if len(g.Spec.Access.Anonymous.Topics) == 0 {
		return "serving, but every topic is closed to clients: open some in spec.access.anonymous.topics"
	}
	return "serving"
}
