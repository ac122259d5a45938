package load

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ticker is a timerfd, since an idle Go program's own timers wake it only on whole milliseconds.
type ticker struct {
	file  *os.File
	count [8]byte
}

func newTicker(gap time.Duration) (*ticker, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	t, every := &ticker{file: os.NewFile(uintptr(fd), "timerfd")}, unix.NsecToTimespec(int64(gap))
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil); err != nil {
		t.stop()
		return nil, err
	}
	return t, nil
}

func (t *ticker) wait() error {
	_, err := t.file.Read(t.count[:])
	return err
}

func (t *ticker) stop() { t.file.Close() }
