package load

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// fan is many connections as one. It polls them itself: a goroutine and a buffer for each
// would cost the generator more than the connections cost the server.
type fan struct {
	net.Conn // the first, for its addresses
	conns    []net.Conn
	poller   *os.File

	// The writer's.
	next   int
	singly bool

	// The reader's. unfinished holds the start of a frame, by descriptor.
	events, ready []syscall.EpollEvent
	unfinished    map[int32][]byte
}

// DialMany opens count connections that take turns: each write goes to the next of them, or
// with singly each frame does. Frames start with their length, and both ways pass only whole ones.
func DialMany(address string, count int, singly bool) (net.Conn, error) {
	epoll, err := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	if err == nil {
		err = syscall.SetNonblock(epoll, true) // so that the runtime can wait for it
	}
	if err != nil {
		return nil, err
	}
	f := &fan{poller: os.NewFile(uintptr(epoll), "epoll"), singly: singly, events: make([]syscall.EpollEvent, 256), unfinished: map[int32][]byte{}}
	for range count {
		if err := f.dial(address, epoll); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	f.Conn = f.conns[0]
	return f, nil
}

func (f *fan) dial(address string, epoll int) error {
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		return errors.Join(socket.Control(func(fd uintptr) {
			err = syscall.EpollCtl(epoll, syscall.EPOLL_CTL_ADD, int(fd), &syscall.EpollEvent{Events: syscall.EPOLLIN, Fd: int32(fd)})
		}), err)
	}}
	conn, err := dialer.Dial("tcp", address)
	if err == nil {
		f.conns = append(f.conns, conn)
	}
	return err
}

func (f *fan) Write(frames []byte) (n int, err error) {
	for ; n < len(frames) && err == nil; f.next = (f.next + 1) % len(f.conns) {
		turn := frames[n:]
		if f.singly {
			turn = turn[:4+binary.BigEndian.Uint32(turn)]
		}
		_, err = f.conns[f.next].Write(turn)
		n += len(turn)
	}
	return n, err
}

func (f *fan) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if len(f.ready) == 0 {
			err = f.poll()
		}
		for ; len(f.ready) > 0 && n < len(p)/2 && err == nil; f.ready = f.ready[1:] {
			var whole int
			whole, err = f.readFrames(f.ready[0].Fd, p[n:])
			n += whole
		}
	}
	return n, err
}

func (f *fan) poll() error {
	poller, err := f.poller.SyscallConn()
	if err != nil {
		return err
	}
	return poller.Read(func(epoll uintptr) bool {
		n, _ := syscall.EpollWait(int(epoll), f.events, 0) // without a wait, nothing interrupts it
		f.ready = f.events[:max(n, 0)]
		return n > 0
	})
}

func (f *fan) readFrames(fd int32, p []byte) (whole int, _ error) {
	kept := copy(p, f.unfinished[fd])
	delete(f.unfinished, fd)
	n, err := syscall.Read(int(fd), p[kept:])
	switch {
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	p = p[:kept+n]
	for whole+4 <= len(p) && whole+4+int(binary.BigEndian.Uint32(p[whole:])) <= len(p) {
		whole += 4 + int(binary.BigEndian.Uint32(p[whole:]))
	}
	if whole < len(p) {
		f.unfinished[fd] = append([]byte(nil), p[whole:]...)
	}
	return whole, nil
}

// SetDeadline bounds the wait for replies, and so a run.
func (f *fan) SetDeadline(t time.Time) error { return f.poller.SetDeadline(t) }

func (f *fan) Close() error {
	err := f.poller.Close()
	for _, conn := range f.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}
