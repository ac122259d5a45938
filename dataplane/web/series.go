package web

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/millrace/millrace/dataplane/manage"
	"github.com/millrace/millrace/dataplane/web/api"
)

// serveSeries has the metrics that name topics and groups, which /metrics may not. One page of each bounds their labels.
func serveSeries(service *manage.Service, w http.ResponseWriter, r *http.Request) {
	topics, topicsErr := service.Topics(r.Context(), callerOf(r), api.TopicsQuery{ListQuery: api.ListQuery{Sort: "-sendRate", PerPage: api.MaxPerPage}})
	groups, groupsErr := service.Groups(r.Context(), callerOf(r), api.ListQuery{Sort: "-lag", PerPage: api.MaxPerPage})
	if failed(w, r, cmp.Or(topicsErr, groupsErr)) {
		return
	}
	registry := prometheus.NewRegistry()
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "millrace_" + name, Help: help}, labels)
	}
	ofTopics := func(name, help string, read func(api.Topic) float64) {
		series := gauges("topic_"+name, help, "topic")
		for _, t := range topics.Items {
			series.WithLabelValues(t.Name).Set(read(t))
		}
	}
	ofGroups := func(name, help string, read func(api.Group) float64) {
		series := gauges("group_"+name, help, "group")
		for _, g := range groups.Items {
			series.WithLabelValues(g.Name).Set(read(g))
		}
	}
	ofTopics("messages", "Messages stored now.", func(t api.Topic) float64 { return float64(t.Messages) })
	ofTopics("sent_per_second", "Messages stored a second, over about a minute.", func(t api.Topic) float64 { return t.SendRate })
	ofGroups("lag_messages", "Messages that the group has yet to finish with.", func(g api.Group) float64 { return float64(g.Lag) })
	ofGroups("lag_seconds", "The age of the oldest of them.", func(g api.Group) float64 { return g.LagSeconds })
	ofGroups("delivered_per_second", "Messages handed out a second, over about a minute.", func(g api.Group) float64 { return g.DeliverRate })
	ofGroups("dead_letters", "Messages that the group has given up on.", func(g api.Group) float64 { return float64(g.DeadLetters) })
	ofGroups("clients", "RocketMQ and QMQ consumers that are connected.", func(g api.Group) float64 { return float64(g.Clients) })
	gauges("missing_broker_groups", "Broker groups that did not answer, and are left out of these figures.").
		WithLabelValues().Set(float64(max(len(topics.Missing), len(groups.Missing))))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}
