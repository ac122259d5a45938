package wire

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// maxZstdWindow bounds the memory that a zstd header can demand. It is the
// reference decoder's own default.
const maxZstdWindow = 128 << 20

// Decompress returns the body as its producer wrote it: body itself unless sysFlag
// marks it as compressed. It fails if inflating it would take more than limit bytes.
func Decompress(body []byte, sysFlag SysFlag, limit int) ([]byte, error) {
	if sysFlag&Compressed == 0 {
		return body, nil
	}
	r, err := inflate(bytes.NewReader(body), sysFlag&CodecMask)
	if err != nil {
		return nil, fmt.Errorf("decompress the body: %w", err)
	}
	defer r.Close()
	plain, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, fmt.Errorf("decompress the body: %w", err)
	}
	if len(plain) > limit {
		return nil, fmt.Errorf("the body decompresses to more than %d bytes", limit)
	}
	return plain, nil
}

func inflate(r io.Reader, codec SysFlag) (io.ReadCloser, error) {
	switch codec {
	case 0, CodecZlib:
		return zlib.NewReader(r)
	case CodecLZ4:
		return io.NopCloser(lz4.NewReader(r)), nil
	case CodecZstd:
		d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	default:
		return nil, fmt.Errorf("unknown codec %#x", int32(codec))
	}
}
