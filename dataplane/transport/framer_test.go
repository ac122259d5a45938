package transport_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/transport/transporttest"
)

// reframe feeds stream in pieces of the given sizes, and returns the frames found.
func reframe(stream []byte, size func() int) ([]byte, error) {
	var found []byte
	f := transport.Framer{MaxFrameBytes: 1 << 16}
	for len(stream) > 0 {
		n := min(size(), len(stream))
		piece := bytes.Clone(stream[:n])
		stream = stream[n:]
		err := f.Feed(piece, func(payload []byte) error {
			found = append(found, transporttest.Frame(payload)...)
			return nil
		})
		if err != nil {
			return found, err
		}
		clear(piece)
	}
	return found, nil
}

func TestFramesSurviveAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, 10_000), 1, 8).Draw(t, "sizes") {
			stream = append(stream, transporttest.Frame(bytes.Repeat([]byte{byte(i + 1)}, size))...)
		}
		found, err := reframe(stream, func() int { return rapid.IntRange(1, 9000).Draw(t, "piece") })
		require.NoError(t, err)
		require.Equal(t, stream, found)
	})
}

func FuzzFramer(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00\x00\x00\x00\x00"), uint8(2))
	f.Add([]byte("GET / HTTP/1.1\r\n"), uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		whole, wholeErr := reframe(stream, func() int { return len(stream) })
		split, splitErr := reframe(stream, func() int { return int(piece) + 1 })
		require.Equal(t, whole, split)
		require.Equal(t, wholeErr, splitErr)
		require.True(t, bytes.HasPrefix(stream, whole))
	})
}
