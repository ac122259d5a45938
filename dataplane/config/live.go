package config

import (
	"reflect"
	"strings"
)

// Fixed returns c without the settings that a running server takes up.
func (c Config) Fixed() Config {
	c.Access, c.TLS = Access{}, TLS{}
	c.Monitor.Period, c.Monitor.Retention, c.Monitor.ExcludeDomains, c.Monitor.Analysis = Period{}, MonitorRetention{}, nil, Analysis{}
	c.Monitor.Shards, c.Monitor.Router, c.Monitor.Alerts, c.Broker.Flows = nil, nil, Alerts{}, Flows{}
	c.Monitor.Leaving, c.Format = nil, 0
	c.External.Address, c.External.Groups = ExternalAddress{}, nil
	return c
}

// ChangedKeys lists the keys, such as "broker.retention", in which two configurations differ.
func ChangedKeys(a, b Config) []string {
	return changedKeys("", reflect.ValueOf(a), reflect.ValueOf(b))
}

func changedKeys(path string, a, b reflect.Value) (keys []string) {
	if reflect.DeepEqual(a.Interface(), b.Interface()) {
		return nil
	}
	if a.Kind() != reflect.Struct {
		return []string{path}
	}
	for i := range a.NumField() {
		tag, tagged := a.Type().Field(i).Tag.Lookup("yaml")
		if !tagged {
			return []string{path}
		}
		key, _, _ := strings.Cut(tag, ",") // empty if the field is inline
		keys = append(keys, changedKeys(strings.Trim(path+"."+key, "."), a.Field(i), b.Field(i))...)
	}
	return keys
}
