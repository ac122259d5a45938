package wire_test

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/protocol/rocketmq/wire"
)

func unhex(s string) []byte {
	p, err := hex.DecodeString(strings.Join(strings.Fields(s), ""))
	if err != nil {
		panic(err)
	}
	return p
}

var (
	record = wire.Record{
		Topic: []byte("T"), QueueID: 1, Flag: 2, QueueOffset: 3, Locator: 4, SysFlag: wire.Compressed,
		BornMillis: 5, BornHost: netip.MustParseAddrPort("10.0.0.1:6"),
		StoreMillis: 7, StoreHost: netip.MustParseAddrPort("10.0.0.2:10911"),
		ReconsumeTimes: 8, PreparedLocator: 9, Body: []byte("123456789"), Properties: wire.Properties("k\x01v\x02"),
	}
	// The CRC-32 of "123456789" is CBF43926, here without its top bit.
	recordBytes = unhex(`00000069 daa320a7 4bf43926 00000001 00000002 0000000000000003 0000000000000004 00000001
		0000000000000005 0a000001 00000006 0000000000000007 0a000002 00002a9f 00000008 0000000000000009
		00000009 313233343536373839 01 54 0004 6b017602`)

	item      = wire.BatchItem{Flag: 7, Body: []byte("hi"), Properties: wire.Properties("k\x01v")}
	itemBytes = unhex(`0000001b 00000000 00000000 00000007 00000002 6869 0003 6b0176`)
)

func TestRecordGoldenBytes(t *testing.T) {
	encoded, err := wire.AppendRecord(nil, &record)
	require.NoError(t, err)
	require.Equal(t, recordBytes, encoded)

	var got wire.Record
	rest, err := got.Decode(append(encoded, "next"...))
	require.NoError(t, err)
	require.Equal(t, record, got)
	require.Equal(t, "next", string(rest))
	for n := range recordBytes {
		_, err := got.Decode(recordBytes[:n])
		require.Error(t, err)
	}
}

func TestLayoutBitsFollowWhatIsWritten(t *testing.T) {
	hosts := rapid.SampledFrom([]netip.AddrPort{{}, netip.MustParseAddrPort("1.2.3.4:5"),
		netip.MustParseAddrPort("[::ffff:1.2.3.4]:5"), netip.MustParseAddrPort("[2001:db8::1]:65535")})
	written := func(host netip.AddrPort) netip.AddrPort {
		if !host.IsValid() {
			return netip.MustParseAddrPort("0.0.0.0:0")
		}
		return netip.AddrPortFrom(host.Addr().Unmap(), host.Port())
	}
	rapid.Check(t, func(t *rapid.T) {
		r := record
		r.BornHost, r.StoreHost = hosts.Draw(t, "born"), hosts.Draw(t, "store")
		r.SysFlag = wire.SysFlag(rapid.Int32Range(0, 0x7FF).Draw(t, "sysFlag"))
		r.Topic = []byte(strings.Repeat("t", rapid.IntRange(1, 300).Draw(t, "topic")))
		encoded, err := wire.AppendRecord(nil, &r)
		require.NoError(t, err)

		var got wire.Record
		_, err = got.Decode(encoded)
		require.NoError(t, err)
		require.Equal(t, r.SysFlag&^0xF0, got.SysFlag&^(wire.BornHostV6|wire.StoreHostV6))
		r.SysFlag, r.BornHost, r.StoreHost = got.SysFlag, written(r.BornHost), written(r.StoreHost)
		require.Equal(t, r, got)
	})
}

func TestOversizedPropertiesWriteNothing(t *testing.T) {
	out, err := wire.AppendRecord([]byte("kept"), &wire.Record{Properties: make([]byte, wire.MaxPropertiesBytes+1)})
	require.Error(t, err)
	require.Equal(t, "kept", string(out))
}

func TestOffsetID(t *testing.T) {
	for host, want := range map[string]string{
		"10.0.0.2:10911":          "0A00000200002A9F00000000000000FF",
		"[::ffff:10.0.0.2]:10911": "0A00000200002A9F00000000000000FF",
		"[2001:db8::1]:10911":     "20010DB800000000000000000000000100002A9F00000000000000FF",
	} {
		require.Equal(t, want, string(wire.AppendOffsetID(nil, netip.MustParseAddrPort(host), 255)))
	}
}

func TestBatchItemGoldenBytes(t *testing.T) {
	require.Equal(t, itemBytes, wire.AppendBatchItem(nil, &item))
	var got wire.BatchItem
	rest, err := got.Decode(itemBytes)
	require.NoError(t, err)
	require.Empty(t, rest)
	require.Equal(t, item, got)
	for n := range itemBytes {
		_, err := got.Decode(itemBytes[:n])
		require.Error(t, err)
	}
}

func TestProperties(t *testing.T) {
	p := wire.AppendProperty(wire.Properties("a\x011\x02stray\x02b\x01\x02c\x01unended"), "a", "2")
	var pairs []string
	for name, value := range p.All() {
		pairs = append(pairs, string(name)+"="+string(value))
	}
	require.Equal(t, []string{"a=1", "b=", "c=unended", "a=2"}, pairs)
	require.Equal(t, "2", string(p.Get("a")))
	require.Nil(t, p.Get("stray"))
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	buf := make([]byte, 0, 1024)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		var it wire.BatchItem
		var r wire.Record
		_, _ = it.Decode(itemBytes)
		_, _ = r.Decode(recordBytes)
		out, _ := wire.AppendRecord(buf, &r)
		out = wire.AppendOffsetID(wire.AppendBatchItem(out, &it), r.StoreHost, 1)
		wire.AppendProperty(out, "k", it.Properties.Get("k"))
	}))
}

func FuzzRecord(f *testing.F) {
	f.Add(recordBytes)
	f.Fuzz(func(t *testing.T, data []byte) {
		var r, again wire.Record
		if _, err := r.Decode(data); err != nil {
			return
		}
		encoded, err := wire.AppendRecord(nil, &r)
		require.NoError(t, err)
		_, err = again.Decode(encoded)
		require.NoError(t, err)
		require.Equal(t, r.Body, again.Body)
		require.Equal(t, r.Properties.Get("k"), again.Properties.Get("k"))
	})
}

func FuzzBatchItem(f *testing.F) {
	f.Add(itemBytes)
	f.Fuzz(func(t *testing.T, data []byte) {
		var it wire.BatchItem
		if rest, err := it.Decode(data); err == nil {
			require.Equal(t, data[12:len(data)-len(rest)], wire.AppendBatchItem(nil, &it)[12:])
		}
	})
}
