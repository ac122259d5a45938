package codec_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/codec"
)

func TestGoldenBytes(t *testing.T) {
	w := codec.Writer{}.Uint(300).Int(-2).Bool(true).Bool(false).Text("ab").Bytes(nil)
	require.Equal(t, codec.Writer{0xac, 2, 3, 1, 0, 2, 'a', 'b', 0}, w)
}

func TestFieldsRoundTripUnlessCutShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		u, i, b, s := rapid.Uint64().Draw(t, "u"), rapid.Int64().Draw(t, "i"), rapid.Bool().Draw(t, "b"), rapid.String().Draw(t, "s")
		record := codec.Writer{}.Uint(u).Int(i).Bool(b).Text(s)
		r := codec.NewReader(record)
		require.Equal(t, []any{u, i, b, s}, []any{r.Uint(), r.Int(), r.Bool(), r.Text()})
		require.NoError(t, r.Err())
		require.False(t, r.More())

		r = codec.NewReader(record[:rapid.IntRange(0, len(record)-1).Draw(t, "cut")])
		_, _, _ = r.Uint(), r.Int(), r.Bool()
		require.Empty(t, r.Text())
		require.ErrorIs(t, r.Err(), codec.ErrMalformed)
	})
}

func TestUintsReadsWhatUintWrote(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.Uint64(), 1, 6).Draw(t, "values")
		var record codec.Writer
		for _, v := range want {
			record = record.Uint(v)
		}
		got, r := make([]uint64, len(want)), codec.NewReader(record)
		r.Uints(got)
		require.Equal(t, want, got)
		require.False(t, r.More())

		r = codec.NewReader(record[:len(record)-1])
		r.Uints(got)
		require.ErrorIs(t, r.Err(), codec.ErrMalformed)
	})
}

func TestAppendingToAFieldLeavesTheRecordAlone(t *testing.T) {
	r := codec.NewReader(codec.Writer{}.Text("a").Text("b"))
	require.Equal(t, "axx", string(append(r.Bytes(), "xx"...)))
	require.Equal(t, "b", r.Text())
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(codec.Writer{}.Text("a").Text("")))
	f.Add([]byte(codec.Writer{}.Uint(1<<64 - 1)))
	f.Add(bytes.Repeat([]byte{0xff}, 11))
	f.Fuzz(func(t *testing.T, record []byte) {
		taken := 0
		for r := codec.NewReader(record); r.More(); {
			taken += 1 + len(r.Bytes())
			require.LessOrEqual(t, taken, len(record))
		}
	})
}
