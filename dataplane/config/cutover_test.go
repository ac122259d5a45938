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

func TestACutoverNeedsAWayIn(t *testing.T) {
	for name, open := range map[string]func(*config.Config){
		"loopback":   func(c *config.Config) { c.Listen = "127.0.0.1" },
		"users":      func(c *config.Config) { c.Access.Users = []config.User{{Key: "billing"}} },
		"users file": func(c *config.Config) { c.Access.UsersFile = "users.yaml" },
		"anonymous":  func(c *config.Config) { c.Access.Anonymous.Topics = []string{"*"} },
		"no cutover": func(c *config.Config) { c.Broker.Cutover = config.Cutover{} },
	} {
		c := config.Default()
		c.Listen, c.Broker.Cutover.NameServers = "0.0.0.0", []string{"a"}
		require.ErrorContains(t, c.CheckCutoverAccess(), "all would be refused")
		open(&c)
		require.NoError(t, c.CheckCutoverAccess(), name)
	}
}
