package load

import (
	"context"
	"crypto/tls"
	"net"
)

// recordSink collects the records of one write. Until there is room for them, it lets them pass.
type recordSink struct {
	net.Conn
	records []byte
}

func (s *recordSink) Write(record []byte) (int, error) {
	if s.records == nil {
		return s.Conn.Write(record)
	}
	s.records = append(s.records, record...)
	return len(record), nil
}

type secured struct {
	*tls.Conn
	sink *recordSink
}

// Secure starts TLS on conn. Each write stays one system call, as it does in Netty, and not one for every 16 KiB.
func Secure(ctx context.Context, conn net.Conn, config *tls.Config) (net.Conn, error) {
	sink := &recordSink{Conn: conn}
	s := secured{Conn: tls.Client(sink, config), sink: sink}
	if err := s.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	sink.records = make([]byte, 0, 2*writeBytes)
	return s, nil
}

func (s secured) Write(p []byte) (n int, err error) {
	if n, err = s.Conn.Write(p); err == nil {
		_, err = s.sink.Conn.Write(s.sink.records)
	}
	s.sink.records = s.sink.records[:0]
	return n, err
}

// Close says no farewell, which could meet a write under way.
func (s secured) Close() error { return s.sink.Close() }
