package wire

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDecodeQuotesKeysAndLeavesTextAlone(t *testing.T) {
	got, err := Decode[ConsumerOffsets]([]byte(`{"offsetTable":{"a\"{1:,2:@g":{0:5,-1:7},"b@g":{"3":9}}}`))
	require.NoError(t, err)
	require.Equal(t, map[string]map[int]int64{`a"{1:,2:@g`: {0: 5, -1: 7}, "b@g": {3: 9}}, got.Offsets)
}

func FuzzDecodeBody(f *testing.F) {
	f.Add([]byte(`{"groupName":"{1:","n":{0:1}}`))
	f.Add([]byte(`{"a":"\\",",2:":[1,2]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := Decode[GroupConfig](body)
		var want GroupConfig
		if json.Unmarshal(body, &want) == nil {
			require.NoError(t, err)
			require.Equal(t, want, got, "real JSON must be read as it is")
		}
	})
}
