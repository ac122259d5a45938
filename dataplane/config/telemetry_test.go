package config_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
)

func TestTelemetrySettingsThatCannotWorkAreNamed(t *testing.T) {
	rule := func(fields string) string {
		return "monitor: {alerts: {rules: [{alert: A, domain: d, " + fields + "}]}}"
	}
	condition := func(fields string) string { return rule("kind: exception, conditions: [{" + fields + "}]") }
	for file, want := range map[string]string{
		`monitor: {router: [{domains: [a], sample: 0}]}`:                             "write block: true",
		`monitor: {router: [{domains: [a], sample: 1.5}]}`:                           "sample is 1.5",
		`monitor: {router: [{domains: [a], sample: .nan}]}`:                          "sample is NaN",
		`monitor: {router: [{block: true}]}`:                                         "names no domains",
		`monitor: {shards: {a: 127.0.0.1}}`:                                          "must be one of monitor.shards",
		`monitor: {shards: {n0: 127.0.0.1, b: "127.0.0.1:7700"}}`:                    "the same address",
		`monitor: {shards: {n0: 127.0.0.1, b: 192.0.2.1}}`:                           "need mutual TLS",
		`broker: {flows: {monitor: "http://apm"}}`:                                   "broker.flows.monitor",
		`monitor: {alerts: {interval: 7s}}`:                                          "divide a minute",
		`monitor: {alerts: {receivers: [{name: a}]}}`:                                "either alertmanager or webhook",
		`monitor: {alerts: {receivers: [{name: a, alertmanager: "am:9093"}]}}`:       "its URL must be like",
		`monitor: {analyzers: [event], alerts: {rules: [{kind: exception}]}}`:        "reads the top report",
		`monitor: {alerts: {rules: [{alert: A, kind: event}, {alert: A, kind: x}]}}`: "an earlier one is called A",
		rule("kind: Transaction"):                                                    "one of [transaction",
		rule("kind: event"):                                                          "needs a type",
		rule("kind: event, type: T, measure: avg, conditions: [{}]"):                 "one of [count failRatio]",
		condition("tests: {UserDefine: 1}"):                                          "one of [MaxVal",
		condition("tests: {FluAscPer: 1}"):                                           "at least 2",
		condition("minutes: 61, tests: {MaxVal: 1}"):                                 "from 1 to 60",
		condition(`from: "09:00", tests: {MaxVal: 1}`):                               "two different times",
	} {
		c := config.Default()
		require.NoError(t, c.Read(strings.NewReader(file)), file)
		require.ErrorContains(t, c.Validate(), want, file)
	}
}
