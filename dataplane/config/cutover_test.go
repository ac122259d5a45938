package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
)

func TestCutoverSettings(t *testing.T) {
	addresses, err := config.Cutover{NameServers: []string{"a:1; b;", "[::1]"}}.Addresses()
	require.NoError(t, err)
	require.Equal(t, []string{"a:1", "b:9876", "[::1]:9876"}, addresses)

	for want, change := range map[string]func(*config.Config){
		"is not a host":    func(c *config.Config) { c.Broker.Cutover.NameServers = []string{"http://a"} },
		"needs advertise":  func(c *config.Config) { c.Listen = "0.0.0.0" },
		"whichever member": func(c *config.Config) { c.Peers = map[string]string{"n0": "127.0.0.1", "n1": "127.0.0.2"} },
		"key and":          func(c *config.Config) { c.Broker.Cutover.Key = "admin" },
	} {
		c := config.Default()
		c.Broker.Cutover.NameServers = []string{"a"}
		require.NoError(t, c.Validate())
		change(&c)
		require.ErrorContains(t, c.Validate(), want)
	}
}
