package replica

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/millrace/millrace/dataplane/replica/peer"
)

var (
	goldenRecord = record{Entry: peer.Entry{Point: peer.Point{Term: 3, Index: 300}, Type: raftpb.EntryConfChange, Data: []byte("hi")}, commit: 299}
	goldenMember = identity{
		Format: identityFormat, ID: 7, Group: "g", Term: 3, Vote: 7,
		Members: peer.Members{{ID: 7, Name: "n0", Address: "a:1", Learner: true}}, MembersAt: 2, Changed: peer.Point{Term: 1, Index: 2},
		Written: true, Loss: peer.Replaced, Floor: peer.Point{Term: 3, Index: 9}, Bounded: true,
	}
)

func encodeRecord(r record) []byte { return append(r.appendHead(nil), r.Data...) }

func withChecksum(line []byte) []byte {
	return fmt.Appendf(nil, "%s\n%08x\n", line, crc32.ChecksumIEEE(line))
}

// These bytes are on users' disks. Changing them needs a new format number.
func TestGoldenBytes(t *testing.T) {
	require.Equal(t, "01"+"ab02"+"03"+"ac02"+"01"+"6869", hex.EncodeToString(encodeRecord(goldenRecord)))
	require.Equal(t, "01"+"07"+"026e30"+"03613a31"+"01", hex.EncodeToString(appendMembers(nil, goldenMember.Members)))
	require.Equal(t, string(withChecksum([]byte(`{"format":1,"id":7,"group":"g","term":3,"vote":7,`+
		`"members":[{"id":7,"name":"n0","address":"a:1","learner":true}],"membersAt":2,"changed":{"term":1,"index":2},`+
		`"written":true,"loss":"replaced","floor":{"term":3,"index":9},"bounded":true}`))), string(goldenMember.encode()))
}

// Damage would make the member throw its state away.
func TestANewerFormatIsRefusedByNameAndIsNoDamage(t *testing.T) {
	_, err := decodeIdentity("member", withChecksum([]byte(`{"id":"of another type","format":2}`)))
	require.EqualError(t, err, "member has format 2, and this release reads format 1")
	require.False(t, IsDamage(err))
	_, err = decodeRecord(0, []byte{2, 0})
	require.EqualError(t, err, "a log record has format 2, and this release reads format 1")
	require.False(t, IsDamage(err))
}

func TestEveryFlipInTheMemberFileIsDamage(t *testing.T) {
	for bit := range 8 * len(goldenMember.encode()) {
		raw := goldenMember.encode()
		raw[bit/8] ^= 1 << (bit % 8)
		_, err := decodeIdentity("member", raw)
		require.True(t, IsDamage(err), "bit %d", bit)
	}
}

func FuzzDecodeRecord(f *testing.F) {
	f.Add(encodeRecord(goldenRecord))
	f.Add([]byte{recordFormat, 0xff})
	f.Fuzz(func(t *testing.T, payload []byte) {
		if first, err := decodeRecord(0, payload); err == nil {
			second, err := decodeRecord(0, encodeRecord(first))
			require.NoError(t, err)
			require.Equal(t, first.Entry, second.Entry)
			require.Equal(t, min(first.commit, first.Index), second.commit)
		}
	})
}

func FuzzDecodeIdentity(f *testing.F) {
	line, _, _ := bytes.Cut(goldenMember.encode(), []byte("\n"))
	f.Add(line)
	f.Add([]byte(`{"format":1,"members":[null]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		if first, err := decodeIdentity("member", withChecksum(line)); err == nil {
			second, err := decodeIdentity("member", first.encode())
			require.NoError(t, err)
			require.Equal(t, first, second)
		}
	})
}
