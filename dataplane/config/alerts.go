package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"time"
)

// Limits of Alerts.
const (
	MaxAlertRules     = 1000
	MaxAlertReceivers = 16
	MaxAlertMinutes   = 60
)

// Alerts are rules over reports, and where their alerts go. Every shard is given the same.
type Alerts struct {
	// Delay is how long after its end a minute is complete. The default, 40s, outlasts the
	// 30 s for which a Java client holds small trees back.
	Delay *time.Duration `yaml:"delay,omitempty"`
	// Interval is the time between evaluations, 1m by default. A shorter one heeds late trees and retries receivers sooner.
	Interval  time.Duration `yaml:"interval,omitempty"`
	Receivers []Receiver    `yaml:"receivers,omitempty"`
	Rules     []AlertRule   `yaml:"rules,omitempty"`
}

// Timing returns Delay and Interval, or their defaults.
func (a Alerts) Timing() (delay, interval time.Duration) {
	return *cmp.Or(a.Delay, new(40*time.Second)), cmp.Or(a.Interval, time.Minute)
}

// Receiver has exactly one of Alertmanager and Webhook.
type Receiver struct {
	Name string `yaml:"name"`
	// Alertmanager is the base URL of a Prometheus Alertmanager.
	Alertmanager string `yaml:"alertmanager,omitempty"`
	// Webhook is a URL that is posted JSON when an alert fires and when it recovers.
	Webhook string `yaml:"webhook,omitempty"`
	// TokenFile holds a bearer token, and is read for each request.
	TokenFile string `yaml:"tokenFile,omitempty"`
	// Domains, which are patterns, Kinds and Levels choose the alerts. Empty means all.
	Domains []string     `yaml:"domains,omitempty"`
	Kinds   []AlertKind  `yaml:"kinds,omitempty"`
	Levels  []AlertLevel `yaml:"levels,omitempty"`
	// Repeat is how often a webhook is reminded of an alert that still fires. Zero means never.
	Repeat time.Duration `yaml:"repeat,omitempty"`
}

// AlertRule watches one measure, minute by minute.
type AlertRule struct {
	// Alert names the rule, and is the alertname of its alerts.
	Alert string    `yaml:"alert"`
	Kind  AlertKind `yaml:"kind"`
	// Domain is a pattern. Each domain that it matches has alerts of its own.
	Domain string `yaml:"domain"`
	// Type is the type of a transaction or event, or a heartbeat's extension.
	Type string `yaml:"type,omitempty"`
	// Name is that of a transaction, event, metric, heartbeat detail or exception.
	// For a transaction, event or exception, empty stands for all names together.
	Name string `yaml:"name,omitempty"`
	// Exclude are patterns for names that "all names" leaves out.
	Exclude []string `yaml:"exclude,omitempty"`
	// Measure is one of Kind.Measures, the first by default.
	Measure Measure `yaml:"measure,omitempty"`
	// Baseline is "week", the default, or "day": what AscVal, DescVal, AscPer and DescPer compare with.
	Baseline Baseline `yaml:"baseline,omitempty"`
	// Any of the Conditions fires the rule.
	Conditions []Condition `yaml:"conditions"`
}

// Condition holds when all its tests do.
type Condition struct {
	// Minutes is how many of the latest complete minutes are tested, 1 by default.
	Minutes int `yaml:"minutes,omitempty"`
	// Level is "warning", the default, or "error".
	Level AlertLevel `yaml:"level,omitempty"`
	// From and Until, as "09:00", limit the condition to a time of day. They may span midnight.
	From  string `yaml:"from,omitempty"`
	Until string `yaml:"until,omitempty"`
	// Tests give each test its threshold.
	Tests map[AlertTest]float64 `yaml:"tests"`
}

// The words that rules are written in.
type (
	AlertKind  string
	AlertLevel string
	AlertTest  string
	Measure    string
	Baseline   string
)

// Their values. The tests are CAT's, under its names.
const (
	TransactionAlert AlertKind = "transaction"
	EventAlert       AlertKind = "event"
	BusinessAlert    AlertKind = "business"
	HeartbeatAlert   AlertKind = "heartbeat"
	ExceptionAlert   AlertKind = "exception"

	LevelWarning AlertLevel = "warning"
	LevelError   AlertLevel = "error"

	MeasureCount     Measure = "count"
	MeasureSum       Measure = "sum"
	MeasureAvg       Measure = "avg"
	MeasureMax       Measure = "max"
	MeasureFailRatio Measure = "failRatio"

	WeekBaseline Baseline = "week"
	DayBaseline  Baseline = "day"

	MaxVal     AlertTest = "MaxVal"
	MinVal     AlertTest = "MinVal"
	SumMaxVal  AlertTest = "SumMaxVal"
	SumMinVal  AlertTest = "SumMinVal"
	AscVal     AlertTest = "AscVal"
	DescVal    AlertTest = "DescVal"
	AscPer     AlertTest = "AscPer"
	DescPer    AlertTest = "DescPer"
	FluAscPer  AlertTest = "FluAscPer"
	FluDescPer AlertTest = "FluDescPer"
)

var (
	alertKinds  = []AlertKind{TransactionAlert, EventAlert, BusinessAlert, HeartbeatAlert, ExceptionAlert}
	alertLevels = []AlertLevel{LevelWarning, LevelError}
	alertTests  = []AlertTest{MaxVal, MinVal, SumMaxVal, SumMinVal, AscVal, DescVal, AscPer, DescPer, FluAscPer, FluDescPer}
)

// Analyzer returns the one whose report rules of this kind read.
func (k AlertKind) Analyzer() string {
	if k == ExceptionAlert {
		return "top"
	}
	return string(k)
}

// Measures returns what rules of this kind can watch.
func (k AlertKind) Measures() []Measure {
	switch k {
	case TransactionAlert:
		return []Measure{MeasureCount, MeasureAvg, MeasureMax, MeasureFailRatio}
	case EventAlert:
		return []Measure{MeasureCount, MeasureFailRatio}
	case BusinessAlert:
		return []Measure{MeasureCount, MeasureSum, MeasureAvg}
	case HeartbeatAlert:
		return []Measure{MeasureAvg}
	default:
		return []Measure{MeasureCount}
	}
}

// OneName returns Name, or nothing if that is CAT's word for all names together.
func (r AlertRule) OneName() string {
	if r.Name == "All" && (r.Kind == TransactionAlert || r.Kind == EventAlert) || r.Name == "Total" && r.Kind == ExceptionAlert {
		return ""
	}
	return r.Name
}

// Window returns From and Until as minutes of the day. Without them it is the whole day.
func (c Condition) Window() (from, until int, err error) {
	if c.From == "" && c.Until == "" {
		return 0, 24 * 60, nil
	}
	start, startErr := time.Parse("15:04", c.From)
	end, endErr := time.Parse("15:04", c.Until)
	if startErr != nil || endErr != nil || start.Equal(end) {
		return 0, 0, fmt.Errorf(`from and until are %q and %q, and must be two different times from "00:00" to "23:59"`, c.From, c.Until)
	}
	return start.Hour()*60 + start.Minute(), end.Hour()*60 + end.Minute(), nil
}

// Validate names every setting that cannot work.
func (a Alerts) Validate() error {
	var problems []error
	if a.Delay != nil && (*a.Delay < 0 || *a.Delay > 10*time.Minute) {
		problems = append(problems, fmt.Errorf("monitor.alerts.delay is %s, and must be from 0s to 10m", *a.Delay))
	}
	if a.Interval != 0 && (a.Interval < 100*time.Millisecond || time.Minute%a.Interval != 0) {
		problems = append(problems, fmt.Errorf("monitor.alerts.interval is %s, and must be at least 100ms and divide a minute", a.Interval))
	}
	if len(a.Rules) > MaxAlertRules || len(a.Receivers) > MaxAlertReceivers {
		problems = append(problems, fmt.Errorf("monitor.alerts may have %d rules and %d receivers", MaxAlertRules, MaxAlertReceivers))
	}
	taken := map[[2]string]bool{}
	check := func(list string, i int, key, name string, err error) {
		if !namePattern.MatchString(name) {
			err = fmt.Errorf(nameRule, key, name)
		} else if taken[[2]string{list, name}] {
			err = fmt.Errorf("an earlier one is called %s too", name)
		}
		if taken[[2]string{list, name}] = true; err != nil {
			problems = append(problems, fmt.Errorf("monitor.alerts.%s[%d]: %w", list, i, err))
		}
	}
	for i, r := range a.Receivers {
		check("receivers", i, "name", r.Name, r.validate())
	}
	for i, r := range a.Rules {
		check("rules", i, "alert", r.Alert, r.validate())
	}
	return errors.Join(problems...)
}

func among[T ~string](what string, allowed []T, values ...T) error {
	for _, value := range values {
		if !slices.Contains(allowed, value) {
			return fmt.Errorf("%s is %q, and must be one of %v", what, value, allowed)
		}
	}
	return nil
}

func amongOrEmpty[T ~string](what string, allowed []T, value T) error {
	if value == "" {
		return nil
	}
	return among(what, allowed, value)
}

func (r Receiver) validate() error {
	// The URL is not quoted, since it may hold a secret.
	switch u, err := url.Parse(r.Alertmanager + r.Webhook); {
	case (r.Alertmanager == "") == (r.Webhook == ""):
		return errors.New("it needs either alertmanager or webhook")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New("its URL must be like http://HOST:PORT or https://HOST/PATH")
	case r.Repeat != 0 && (r.Webhook == "" || r.Repeat < time.Minute):
		return errors.New("repeat must be at least 1m, and is for webhooks: Alertmanager has its own repeat_interval")
	}
	return errors.Join(among("a kind", alertKinds, r.Kinds...), among("a level", alertLevels, r.Levels...))
}

func (r AlertRule) validate() error {
	if err := among("kind", alertKinds, r.Kind); err != nil {
		return err
	}
	needsName := r.Kind == BusinessAlert || r.Kind == HeartbeatAlert
	switch {
	case r.Domain == "":
		return errors.New(`it needs a domain, or "*" for each domain`)
	case r.Type == "" && (r.Kind == TransactionAlert || r.Kind == EventAlert):
		return fmt.Errorf("kind %s needs a type", r.Kind)
	case r.Type != "" && (r.Kind == BusinessAlert || r.Kind == ExceptionAlert):
		return fmt.Errorf("kind %s takes no type", r.Kind)
	case r.Name == "" && needsName:
		return fmt.Errorf("kind %s needs a name", r.Kind)
	case r.OneName() != "" && len(r.Exclude) > 0:
		return errors.New("exclude is for rules without a name")
	case len(r.Conditions) == 0:
		return errors.New("it has no conditions")
	}
	problems := []error{
		amongOrEmpty("measure", r.Kind.Measures(), r.Measure),
		amongOrEmpty("baseline", []Baseline{WeekBaseline, DayBaseline}, r.Baseline),
	}
	for i, c := range r.Conditions {
		if err := c.validate(); err != nil {
			problems = append(problems, fmt.Errorf("conditions[%d]: %w", i, err))
		}
	}
	return errors.Join(problems...)
}

func (c Condition) validate() error {
	if c.Minutes < 0 || c.Minutes > MaxAlertMinutes {
		return fmt.Errorf("minutes is %d, and must be from 1 to %d", c.Minutes, MaxAlertMinutes)
	}
	if len(c.Tests) == 0 {
		return errors.New("it has no tests, such as {MaxVal: 100}")
	}
	tests := slices.Sorted(maps.Keys(c.Tests))
	for _, test := range tests {
		if x := c.Tests[test]; math.IsNaN(x) || math.IsInf(x, 0) {
			return fmt.Errorf("%s is %v, and must be a number", test, x)
		}
		if (test == FluAscPer || test == FluDescPer) && c.Minutes < 2 {
			return fmt.Errorf("%s compares the last minute with earlier ones, so minutes must be at least 2", test)
		}
	}
	_, _, err := c.Window()
	return errors.Join(err, amongOrEmpty("level", alertLevels, c.Level), among("a test", alertTests, tests...))
}
