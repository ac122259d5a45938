package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/glob"
	"github.com/millrace/millrace/dataplane/web/api"
)

const (
	alertsPerPost = 500
	postTimeout   = 10 * time.Second
	// firingFor is how long Alertmanager believes an alert without hearing of it again. It is
	// long, so that a restart of the monitor does not pass for a recovery.
	firingFor = time.Hour
)

func matches(patterns []string, domain string) bool {
	return len(patterns) == 0 || glob.Set(patterns).Match(domain)
}

func wants(r config.Receiver, a api.Alert) bool {
	return matches(r.Domains, a.Domain) &&
		(len(r.Kinds) == 0 || slices.Contains(r.Kinds, config.AlertKind(a.Kind))) &&
		(len(r.Levels) == 0 || slices.Contains(r.Levels, config.AlertLevel(a.Level)))
}

// due reports whether a receiver is to be sent a record now. Alertmanager, which forgets
// when it restarts, is sent all that fire every time.
func (r record) due(to config.Receiver, now time.Time) bool {
	if r.State == api.AlertResolved {
		return slices.Contains(r.Owed, to.Name)
	}
	told, before := r.Told[to.Name]
	return wants(to, r.Alert) && (!before || to.Repeat > 0 && now.Sub(told) >= to.Repeat)
}

// notify sends each receiver what is due. What one does not take stays due for the next round.
func (s *Service) notify(ctx context.Context, r *round) {
	records := r.records.sorted()
	var mu sync.Mutex // guards r
	var posts sync.WaitGroup
	for _, to := range r.settings.Receivers {
		var due []api.Alert
		for _, record := range records {
			if record.due(to, r.now) {
				due = append(due, record.Alert)
			}
		}
		posts.Go(func() {
			for alerts := range slices.Chunk(due, alertsPerPost) {
				err := s.post(ctx, to, alerts, r.now)
				mu.Lock()
				r.posted(to, alerts, err)
				mu.Unlock()
				if err != nil {
					s.metrics.failedPosts.Inc()
					return
				}
				s.metrics.posts.Inc()
			}
		})
	}
	posts.Wait()
}

func (r *round) posted(to config.Receiver, alerts []api.Alert, err error) {
	if err != nil {
		r.outcome.Problems = append(r.outcome.Problems, fmt.Sprintf("receiver %s: %v", to.Name, err))
		return
	}
	for _, a := range alerts {
		switch record := r.records[a.ID]; {
		case a.State == api.AlertResolved:
			record.Owed = slices.DeleteFunc(slices.Clone(record.Owed), func(name string) bool { return name == to.Name })
			r.records.put(record, r.now)
		case to.Webhook != "":
			told := map[string]time.Time{}
			maps.Copy(told, record.Told)
			told[to.Name], record.Told = r.now.UTC(), told
			r.records.put(record, r.now)
		}
	}
}

func (s *Service) post(ctx context.Context, to config.Receiver, alerts []api.Alert, now time.Time) error {
	target := to.Webhook
	body, err := json.Marshal(api.Notification{Version: 1, Alerts: alerts})
	if to.Alertmanager != "" {
		target = strings.TrimSuffix(strings.TrimRight(to.Alertmanager, "/"), alertmanagerPath) + alertmanagerPath
		body, err = json.Marshal(forAlertmanager(alerts, now))
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if to.TokenFile != "" {
		token, err := s.env.ReadFile(to.TokenFile)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+string(config.SecretIn(token)))
	}
	response, err := s.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the answer was %.64q", response.Status)
	}
	return nil
}

// withoutURL keeps the secret that a webhook's URL often is out of logs and listings.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

const alertmanagerPath = "/api/v2/alerts"

// postable is an alert of Alertmanager's API.
type postable struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt"`
}

func withoutEmpty(m map[string]string) map[string]string {
	maps.DeleteFunc(m, func(_, value string) bool { return value == "" })
	return m
}

// labelsOf returns all that identifies an alert, which is nothing about a shard.
func labelsOf(a api.Alert) map[string]string {
	return withoutEmpty(map[string]string{
		"alertname": a.Alert, "severity": a.Level, "domain": a.Domain, "machine": a.Machine,
		"kind": a.Kind, "type": a.Type, "name": a.Name, "measure": a.Measure,
	})
}

func forAlertmanager(alerts []api.Alert, now time.Time) []postable {
	list := make([]postable, len(alerts))
	for i, a := range alerts {
		list[i] = postable{
			Labels: labelsOf(a), Annotations: withoutEmpty(map[string]string{"summary": a.Summary, "trace": a.Trace}),
			StartsAt: a.Since, EndsAt: a.Until,
		}
		if a.State == api.AlertFiring {
			list[i].EndsAt = now.Add(firingFor)
		}
	}
	return list
}
