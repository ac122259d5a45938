package network

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
)

// Link carries each connection from a new port on host to target, until ctx ends, and
// returns that port's address. Bytes go to the target through out, and return through back.
func Link(ctx context.Context, host, target string, out, back *Valve) (string, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go serve(ctx, listener, out, back, func() (net.Conn, error) {
		if _, err := out.admit(ctx, 0); err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "tcp", target)
	})
	return listener.Addr().String(), nil
}

// serve joins each connection to one that dial makes, or resets it if there is none.
func serve(ctx context.Context, listener net.Listener, out, back *Valve, dial func() (net.Conn, error)) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			if far, err := dial(); err != nil {
				reset(near.(*net.TCPConn))
			} else {
				join(ctx, near.(*net.TCPConn), far.(*net.TCPConn), out, back)
			}
		}()
	}
}

func join(ctx context.Context, near, far *net.TCPConn, out, back *Valve) {
	closeBoth := func() {
		near.Close()
		far.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	var both sync.WaitGroup
	both.Go(func() { carry(ctx, near, far, out) })
	carry(ctx, far, near, back)
	both.Wait()
}

// carry copies one direction, and then passes on its end as it came: a close or a reset.
func carry(ctx context.Context, from, to *net.TCPConn, valve *Valve) {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		if err := write(ctx, to, buffer[:n], valve); err != nil {
			// The other direction ends too, after what to had sent before it went away.
			return
		}
		if errors.Is(readErr, io.EOF) && writable(from) {
			_ = to.CloseWrite()
			return
		} else if readErr != nil {
			reset(to)
			return
		}
	}
}

// writable tells a close from a reset that a write met first, after which a read sees only the end.
func writable(conn *net.TCPConn) bool {
	_, err := conn.Write(nil)
	return err == nil
}

// write waits for the valve even with no data, so that the end of a connection does too.
func write(ctx context.Context, to net.Conn, data []byte, valve *Valve) error {
	for {
		n, err := valve.admit(ctx, len(data))
		if err == nil && n > 0 {
			_, err = to.Write(data[:n])
		}
		if data = data[n:]; err != nil || len(data) == 0 {
			return err
		}
	}
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // Fails only if it is closed already.
	conn.Close()
}
