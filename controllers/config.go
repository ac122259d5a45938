package controllers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/millrace/millrace/api/v1alpha1"
	"github.com/millrace/millrace/dataplane/config"
)

// baseConfig is what both kinds share, with both halves off.
func (p *pass) baseConfig() config.Config {
	cfg := config.Default()
	cfg.Name = p.names.pod(0) // each pod's own comes as a flag
	cfg.PeerTLS = config.PeerTLSIn(certsMount)
	cfg.Listen = "0.0.0.0"
	// Clients cache routes, and some take no DNS name. A ClusterIP outlives the pods.
	cfg.Advertise = p.clusterIP
	cfg.DataDir = dataMount + "/millrace" // apart from the volume's lost+found
	cfg.Broker.Enabled, cfg.Monitor.Enabled = false, false
	if external := p.spec.External; external != nil {
		cfg.External = config.External{Enabled: true, Ports: outsidePorts, Anonymous: external.Anonymous, Address: p.outside}
	}
	return cfg
}

// diskBudget is the size of the largest claim, which differs from the spec's if claims were
// enlarged or kept from an earlier object. A smaller volume is its own pod's bound, so a
// replaced claim does not cut the others' budget.
func (p *pass) diskBudget() config.Bytes {
	var largest int64
	for _, m := range p.staying() {
		if m.claim != nil {
			largest = max(largest, m.claim.Spec.Resources.Requests.Storage().Value())
		}
	}
	return config.Bytes(cmp.Or(largest, p.spec.Storage.Size.Value()))
}

// lastConfig returns the configuration that was last written, or nil if there is none.
func (p *pass) lastConfig(ctx context.Context) (*config.Config, error) {
	file, err := find(ctx, p, p.names.base(), &corev1.ConfigMap{})
	if file == nil {
		return nil, err
	}
	return readConfig(file)
}

func readConfig(file *corev1.ConfigMap) (*config.Config, error) {
	cfg := config.Default()
	return &cfg, cfg.Read(strings.NewReader(file.Data[configFile]))
}

// annotationShortened says when a peer or a group was last dropped from the configuration. A server
// reads those lists as it starts, so one that is still waiting for all in them would wait for ever.
const annotationShortened = "millrace.dev/lists-shortened-at"

func noteShortenedLists(file *corev1.ConfigMap, next config.Config) {
	last, _ := readConfig(file) // what cannot be read has started no server
	dropped := func(host string) bool { return !slices.Contains(next.Broker.Join, host) }
	if len(next.Peers) < len(last.Peers) || slices.ContainsFunc(last.Broker.Join, dropped) {
		metav1.SetMetaDataAnnotation(&file.ObjectMeta, annotationShortened, time.Now().UTC().Format(time.RFC3339))
	}
}

func (p *pass) startedWithLongerLists(m member) bool {
	shortened, err := time.Parse(time.RFC3339, p.configMap.Annotations[annotationShortened])
	return err == nil && !m.pod.CreationTimestamp.After(shortened)
}

// parser reads the API's text values and gathers their errors. The CRDs refuse bad
// values at apply, but an object may have been stored under other rules.
type parser struct{ errs []error }

func (p *parser) duration(text v1alpha1.Duration) time.Duration {
	d, err := time.ParseDuration(string(text))
	p.errs = append(p.errs, err)
	return d
}

// transcode fills a part of the configuration from the part of a spec that has the same
// keys. The server's own reader then parses the values, as it would in a file.
func transcode[Spec, Config any](p *parser, from Spec, to *Config) {
	text, err := json.Marshal(from)
	if err == nil {
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		decoder.KnownFields(true)
		err = decoder.Decode(to)
	}
	p.errs = append(p.errs, err)
}

// check returns the errors so far, or else the server's own objections to cfg, which
// would otherwise replace a working pod with one that cannot start.
func (p *parser) check(cfg *config.Config) error {
	if err := cmp.Or(errors.Join(p.errs...), cfg.Validate()); err != nil {
		return notReady(v1alpha1.ReasonInvalidSpec, "%v", err)
	}
	return nil
}

func hostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
