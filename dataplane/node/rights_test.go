package node_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/config"
	"github.com/millrace/millrace/dataplane/env"
	qmq "github.com/millrace/millrace/dataplane/protocol/qmq/wire"
	"github.com/millrace/millrace/dataplane/protocol/remoting"
	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

// attempt uses one right on one port, about the topic, group or domain that is given. It reports
// whether the server allowed that, and fails the test on any answer that is neither yes nor no.
type attempt func(t *testing.T, key, name string) bool

const everyonesSecret = "secret-1"

// dialer uses plain TCP unless it has something to trust.
type dialer struct{ trust *tls.Config }

func (d dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if d.trust == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return (&tls.Dialer{Config: d.trust}).DialContext(ctx, network, address)
}

// rocketMQ takes fields as KEY=VALUE, in which $ stands for the name.
func (d dialer) rocketMQ(port netip.AddrPort, code remoting.Code, fields string) attempt {
	return func(t *testing.T, key, name string) bool {
		request := &remoting.Command{Code: code, Body: []byte("x")}
		for field := range strings.FieldsSeq(strings.ReplaceAll(fields, "$", name)) {
			k, v, _ := strings.Cut(field, "=")
			request.Fields = append(request.Fields, remoting.String(k, v))
		}
		if key != "" {
			wire.Sign(request, key, everyonesSecret)
		}
		conn, err := remoting.NewEndpoint(env.System(), remoting.Options[struct{}]{}).Dial(t.Context(), d.dial, local(port))
		require.NoError(t, err)
		defer conn.Close("test")
		reply, err := conn.Call(t.Context(), request, time.Minute)
		require.NoError(t, err)
		require.Contains(t, []remoting.Result{remoting.Success, wire.NoPermission}, reply.Result(), string(reply.Remark))
		return reply.Result() == remoting.Success
	}
}

func (d dialer) callQMQ(t *testing.T, port netip.AddrPort, code qmq.Code, appendBody func([]byte, qmq.Version) []byte) (qmq.Code, []byte) {
	conn, err := d.dial(t.Context(), "tcp", local(port))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = conn.Write(qmq.End(appendBody(qmq.Header{Code: code, Request: code, Version: qmq.Version9}.Begin(nil), qmq.Version9)))
	require.NoError(t, err)
	var size uint32
	require.NoError(t, binary.Read(conn, binary.BigEndian, &size))
	payload, err := io.ReadAll(io.LimitReader(conn, int64(size)))
	require.NoError(t, err)
	header, body, err := qmq.Decode(payload)
	require.NoError(t, err)
	return header.Code, body
}

func (d dialer) qmqSend(port netip.AddrPort) attempt {
	return func(t *testing.T, _, name string) bool {
		_, body := d.callQMQ(t, port, qmq.CodeSend, (&qmq.Message{Subject: []byte(name), ID: []byte("id")}).AppendSent)
		failures, err := qmq.DecodeResults(body)
		require.NoError(t, err)
		for _, f := range failures {
			require.Contains(t, f.Remark, "access.anonymous.topics")
		}
		return len(failures) == 0
	}
}

func (d dialer) qmqPull(port netip.AddrPort) attempt {
	return func(t *testing.T, _, name string) bool {
		pull := qmq.Pull{Consumer: qmq.Consumer{Subject: name, Group: name + "-qmq", ID: "c"}, Count: 1, Begin: -1, Last: -1}
		status, _ := d.callQMQ(t, port, qmq.CodePull, pull.Append)
		return status != qmq.Failure
	}
}

func TestEachRightOnEachPort(t *testing.T) {
	own, _, trust := newCertificate(t)
	dir := t.TempDir()
	mount(t, dir, map[string]string{"cert": string(own.Cert), "key": string(own.Key)})
	_, c := setUp()
	c.Listen, c.DataDir, c.Broker.MaxDisk = "0.0.0.0", t.TempDir(), 256<<20
	c.TLS = config.TLS{Cert: filepath.Join(dir, "data", "cert"), Key: filepath.Join(dir, "data", "key")}
	names := []string{"shop*"}
	c.Access.Anonymous = config.Anonymous{Topics: []string{"public"}, Reports: []string{"public"}}
	c.Access.Users = []config.User{
		{Key: "sender", Send: names},
		{Key: "consumer", Consume: config.Scope{Topics: names, Groups: names}},
		{Key: "reader", Reports: names},
		{Key: "keeper", Administer: config.Scope{Topics: names, Groups: names}},
		{Key: "root", Administrator: true},
	}
	for i := range c.Access.Users {
		c.Access.Users[i].Secret = everyonesSecret
	}
	n := start(t, env.System(), c)
	ports := n.Addresses()

	const sendFields = "b=$ c=TBW102 d=1 e=0 f=0 g=1 h=0"
	for _, name := range []string{"shop", "public", "bank"} {
		require.True(t, dialer{}.rocketMQ(ports.Broker, wire.SendMessageV2, sendFields)(t, "root", name))
	}
	type row struct {
		port, right string
		try         attempt
		// holders are the pairs of a key and a name that are allowed. All others must be refused.
		holders []string
	}
	var table []row
	for suffix, d := range map[string]dialer{"": {}, "+TLS": {trust}} {
		for name, port := range map[string]netip.AddrPort{"name server": ports.NameServer, "broker": ports.Broker, "VIP": ports.VIP} {
			table = append(table,
				row{name + suffix, "send", d.rocketMQ(port, wire.SendMessageV2, sendFields), []string{"sender shop", " public"}},
				row{
					name + suffix, "consume", d.rocketMQ(port, wire.PullMessage, "consumerGroup=$ topic=$ queueId=0 queueOffset=0 maxMsgNums=1 sysFlag=0"),
					[]string{"consumer shop", " public"},
				},
				row{
					name + suffix, "administer a topic", d.rocketMQ(port, wire.UpdateAndCreateTopic, "topic=$ readQueueNums=1 writeQueueNums=1 perm=6"),
					[]string{"keeper shop"},
				},
				row{name + suffix, "administer the server", d.rocketMQ(port, wire.GetBrokerConfig, ""), nil},
			)
		}
		get := func(path string) attempt {
			return func(t *testing.T, key, name string) bool {
				code := httpCode(n, d.trust, key, everyonesSecret, strings.ReplaceAll(path, "$", name))
				require.Contains(t, []int{http.StatusOK, http.StatusUnauthorized, http.StatusForbidden}, code)
				return code == http.StatusOK
			}
		}
		table = append(table,
			row{"HTTP" + suffix, "read reports", get("/api/v1/reports/transaction?domain=$"), []string{"reader shop", " public"}},
			row{"HTTP" + suffix, "read CAT's reports", get("/cat/r/t?domain=$&forceDownload=json"), []string{"reader shop", " public"}},
			row{"QMQ" + suffix, "send", d.qmqSend(ports.QMQ), []string{" public"}},
			row{"QMQ" + suffix, "consume", d.qmqPull(ports.QMQ), []string{" public"}},
		)
	}
	// Once only, since a server takes one at a time.
	for key, want := range map[string]int{"": http.StatusUnauthorized, "keeper": http.StatusForbidden, "root": http.StatusOK} {
		require.Equal(t, want, httpCode(n, nil, key, everyonesSecret, "/api/v1/backup"), "a backup by %q", key)
	}
	for _, r := range table {
		t.Run(r.port+"/"+r.right, func(t *testing.T) {
			t.Parallel()
			keys := []string{"", "sender", "consumer", "reader", "keeper", "root", "stranger"}
			if strings.HasPrefix(r.port, "QMQ") {
				keys = keys[:1] // its clients carry no credentials
			}
			for _, key := range keys {
				for _, name := range []string{"shop", "public", "bank"} {
					require.Equal(t, key == "root" || slices.Contains(r.holders, key+" "+name), r.try(t, key, name), "user %q with %s", key, name)
				}
			}
		})
	}
}
