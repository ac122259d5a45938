package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/web/api"
)

func (v *visit) alerts() (list api.Alerts, firing, resolved []api.Alert) {
	list, err := v.Monitor.Alerts(v.caller)
	v.ok(err)
	for _, a := range list.Alerts {
		if a.State == api.AlertFiring {
			firing = append(firing, a)
		} else {
			resolved = append(resolved, a)
		}
	}
	return list, firing, resolved
}

func (v *visit) firing() []api.Alert {
	_, firing, _ := v.alerts()
	return firing
}

func alertTone(a api.Alert) tone { return cmp.Or(bad.when(a.Level == string(config.LevelError)), warn) }

func alertList(v *visit) {
	v.Title, v.About, v.home = "Alerts", "What the rules in monitor.alerts have found.", "/alerts"
	list, firing, resolved := v.alerts()
	if !list.Evaluated.IsZero() {
		v.About += " They were last tested at " + v.moment(list.Evaluated).Text + "."
	}
	if list.Partial {
		v.notify(warn, strings.TrimSpace("The last test lacked some data, and may have left alerts as they were. "+strings.Join(list.MissingShards, ", ")))
	}
	for _, problem := range list.Problems {
		v.notify(bad, sentence(problem))
	}
	columns := []column[api.Alert]{
		textColumn("Level", func(a api.Alert) string { return a.Level }).styled(func(a api.Alert, c *cell) {
			*c = badge(a.Level, alertTone(a).when(a.State == api.AlertFiring))
		}),
		textColumn("Alert", func(a api.Alert) string { return a.Alert }),
		textColumn("Domain", func(a api.Alert) string { return strings.TrimSpace(a.Domain + " " + a.Machine) }).linked(func(a api.Alert) string {
			return link("/reports/"+config.AlertKind(a.Kind).Analyzer(), "domain", a.Domain, "machine", a.Machine, "type", a.Type)
		}),
		textColumn("Cause", func(a api.Alert) string { return a.Summary }),
		cellColumn("Since", func(a api.Alert) cell { return v.moment(a.Since) }),
		cellColumn("", func(a api.Alert) (c cell) {
			if a.Trace != "" {
				c.Links = []anchor{{Text: "trace", Href: traceLink(a.Trace)}}
			}
			return c
		}),
	}
	switch {
	case len(firing) > 0:
		v.add(section{Title: "Firing", Table: tableOf(v, v.listing("", ""), firing, columns...)})
	case list.Evaluated.IsZero():
		v.add(section{Empty: &empty{Title: "No rule has been tested yet", Text: "Rules are tested once a minute. Add them to the configuration file, which needs no restart:", Command: exampleRule}})
	default:
		v.add(section{Empty: &empty{Title: "No alert is firing", Text: "Every rule was within its limits."}})
	}
	if len(resolved) > 0 {
		columns = slices.Insert(columns, len(columns)-1, cellColumn("Until", func(a api.Alert) cell { return v.moment(a.Until) }))
		v.add(section{Title: "Recovered in the last day", Table: tableOf(v, v.listing("recovered-", ""), resolved, columns...)})
	}
}

const exampleRule = `monitor:
  alerts:
    rules:
      - alert: Exceptions
        kind: exception
        domain: "*"
        conditions: [{tests: {MaxVal: 100}}]`
