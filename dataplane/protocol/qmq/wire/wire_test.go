package wire_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/broker/store"
	"github.com/millrace/millrace/dataplane/protocol/qmq/wire"
)

// Each file in testdata is a frame that the Java client 1.1.43 or the C++ client has sent.
const clientID = "client-1@@7bb5f033acdc76d24b23567585434606"

func capture(t *testing.T, name string, code wire.Code, opaque int32) (wire.Version, []byte) {
	t.Helper()
	frame, err := os.ReadFile(filepath.Join("testdata", name+".bin"))
	require.NoError(t, err)
	header, body, err := wire.Decode(frame[4:])
	require.NoError(t, err)
	version := wire.Version9
	if strings.HasPrefix(name, "cpp") {
		version = wire.Version3
	}
	require.Equal(t, wire.Header{Code: code, Request: code, Version: version, Opaque: opaque}, header, name)
	require.Equal(t, frame, wire.End(append(header.Begin(nil), body...)), name)
	return version, body
}

func TestCapturedRegisters(t *testing.T) {
	for _, tt := range []struct {
		name      string
		opaque    int32
		group, id string
		role      wire.Role
	}{
		{"java-register-consumer", 0, "billing", clientID, wire.RoleConsumer},
		{"java-register-delay-producer", 0, "", clientID, wire.RoleDelayProducer},
		{"cpp-register", 1, "", "@demo_app", wire.RoleProducer},
	} {
		_, body := capture(t, tt.name, wire.CodeRegister, tt.opaque)
		got, err := wire.DecodeRegister(body)
		require.NoError(t, err)
		require.Equal(t, wire.Register{Consumer: wire.Consumer{Subject: "order.created", Group: tt.group, ID: tt.id}, Role: tt.role, AppCode: "demo_app"}, got)
	}
}

func TestCapturedSends(t *testing.T) {
	for _, tt := range []struct {
		name        string
		opaque      int32
		crc         uint64
		want        wire.Message
		subject, id string
		pairs       string
	}{
		{
			"java-send-tagged", 10, 0x6f462aac, wire.Message{CreatedAt: 1798884752951, DueAt: 1798884752957, Tags: [][]byte{[]byte("vip")}},
			"order.created", "270102.101232.192.0.2.10.25083.0",
			"qmq_expireTime=1798885652951 orderId=42 city=北京 qmq_appCode=demo_app qmq_createTime=1798884752951",
		},
		{
			"java-send-delayed", 24, 0xc56fbc18, wire.Message{CreatedAt: 1798884753354, Delayed: true, DueAt: 1798884756354},
			"order.created", "270102.101233.192.0.2.10.25083.1",
			"qmq_expireTime=1798885653354 orderId=43 qmq_appCode=demo_app qmq_createTime=1798884753354 qmq_scheduleReceiveTime=1798884756354",
		},
		{
			"java-send-retry", 40, 0x7744f640, wire.Message{CreatedAt: 1798884753370, DueAt: 1798884753372},
			"%RETRY%order.failed%billing", "270102.101233.192.0.2.10.25083.2",
			"qmq_expireTime=1798885653355 qmq_maxRetryNum=2 qmq_appCode=demo_app qmq_consumerGroupName=billing qmq_createTime=1798884753370 qmq_times=2 qmq_pullOffset=0",
		},
		{
			"cpp-send", 1, 0, wire.Message{CreatedAt: 1798884774150}, "order.created", "270102.101254##25542#1",
			"orderId=42 qmq_appCode=demo_app qmq_createTIme=1798884774150",
		},
	} {
		version, body := capture(t, tt.name, wire.CodeSend, tt.opaque)
		tt.want.Subject, tt.want.ID = []byte(tt.subject), []byte(tt.id)
		for pair := range strings.FieldsSeq(tt.pairs) {
			key, value, _ := strings.Cut(pair, "=")
			tt.want.Pairs = store.AppendPair(tt.want.Pairs, key, value)
		}
		var got wire.Message
		rest, err := got.DecodeSent(body, version)
		require.NoError(t, err)
		require.Empty(t, rest)
		require.Equal(t, tt.want, got)
		require.Equal(t, body, got.AppendSent(nil, version))
		if version != wire.Version3 {
			require.Equal(t, tt.crc, binary.BigEndian.Uint64(body))
			body[len(body)-1] ^= 1
			_, err = got.DecodeSent(body, version)
			require.ErrorIs(t, err, wire.ErrChecksum)
		}
	}
}

func TestCapturedPulls(t *testing.T) {
	for _, tt := range []struct {
		name   string
		opaque int32
		group  string
		want   wire.Pull
	}{
		{"java-pull-plain", 13, "billing", wire.Pull{}},
		{"java-pull-tags", 8, "audit", wire.Pull{Begin: -1, Last: -1, Mode: wire.AnyTag, Tags: []string{"eu", "vip"}}},
		{"java-pull-broadcast", 15, clientID, wire.Pull{Broadcast: true}},
	} {
		version, body := capture(t, tt.name, wire.CodePull, tt.opaque)
		tt.want.Consumer, tt.want.Count, tt.want.TimeoutMillis = wire.Consumer{Subject: "order.created", Group: tt.group, ID: clientID}, 50, 2500
		got, err := wire.DecodePull(body, version)
		require.NoError(t, err)
		require.Equal(t, tt.want, got)
		require.Equal(t, body, got.Append(nil, version))
	}
}

func TestCapturedAcksAndHeartbeat(t *testing.T) {
	for _, tt := range []struct {
		name     string
		opaque   int32
		sequence int64
	}{{"java-ack", 12, 0}, {"java-ack-heartbeat", 95, -1}} {
		version, body := capture(t, tt.name, wire.CodeAck, tt.opaque)
		got, err := wire.DecodeAck(body, version)
		require.NoError(t, err)
		require.Equal(t, wire.Ack{Consumer: wire.Consumer{Subject: "order.created", Group: "audit", ID: clientID}, First: tt.sequence, Last: tt.sequence}, got)
		require.Equal(t, body, got.Append(nil, version))
	}
	_, body := capture(t, "cpp-heartbeat", wire.CodeHeartbeat, 3)
	require.Empty(t, body)
}

// No client of versions 3 and 8 is in a registry, so their layouts are spelled out.
func TestOlderLayouts(t *testing.T) {
	const minusOne, zero = "\xff\xff\xff\xff\xff\xff\xff\xff", "\x00\x00\x00\x00\x00\x00\x00\x00"
	route := wire.Route{Stamp: 7, Subject: "s", Group: "g", Role: wire.RoleProducer, Brokers: []wire.Broker{{Name: "b", Address: "h:1", Access: wire.ReadWrite}}}
	require.Equal(t, "\x00\x01s\x01\x00\x01"+"\x00\x01b\x00\x03h:1\x00\x00"+zero+"\x01", string(route.Append(nil, wire.Version3)))

	head := "\x00\x01s\x00\x01g\x00\x01c\x00\x00\x00\x05" + minusOne + minusOne + zero + zero + "\x00"
	want := wire.Pull{Consumer: wire.Consumer{Subject: "s", Group: "g", ID: "c"}, Count: 5, Begin: -1, Mode: wire.AllTags, Tags: []string{"t"}}
	const tags = "\x00\x02\x01\x00\x01t"
	for version, filters := range map[wire.Version]string{
		wire.Version8: tags,
		wire.Version9: "\x00\x00\x00\x02" + "\x00\x01" + tags + "\x00\x02\x00\x01e\x00\x01f",
	} {
		got, err := wire.DecodePull([]byte(head+filters), version)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := wire.DecodePull([]byte(head+"\x00\x00\x00\x01\x00\x03"), wire.Version9)
	require.ErrorContains(t, err, "filter type 3")
}

// Whatever is read can be written, and reads the same again.
func FuzzDecode(f *testing.F) {
	files, err := filepath.Glob("testdata/*.bin")
	require.NoError(f, err)
	for _, file := range files {
		frame, err := os.ReadFile(file)
		require.NoError(f, err)
		f.Add(frame[4:])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		header, body, err := wire.Decode(payload)
		if err != nil {
			return
		}
		v := header.Version
		var m, again wire.Message
		if _, err := m.DecodeSent(body, v); err == nil {
			_, err = again.DecodeSent(m.AppendSent(nil, v), v)
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
		stable(t, body, v, wire.DecodePull, (*wire.Pull).Append)
		stable(t, body, v, wire.DecodeAck, (*wire.Ack).Append)
		stable(t, body, v, wire.DecodeRoute, (*wire.Route).Append)
		stable(t, body, v, func(b []byte, _ wire.Version) (wire.Register, error) { return wire.DecodeRegister(b) },
			func(r *wire.Register, dst []byte, _ wire.Version) []byte { return r.Append(dst) })
	})
}

func stable[T any](t *testing.T, body []byte, v wire.Version, decode func([]byte, wire.Version) (T, error), encode func(*T, []byte, wire.Version) []byte) {
	first, err := decode(body, v)
	if err != nil {
		return
	}
	second, err := decode(encode(&first, nil, v), v)
	require.NoError(t, err)
	require.Equal(t, first, second)
}
