package cat

import (
	"fmt"
	"net/netip"

	"github.com/millrace/millrace/dataplane/env"
	"github.com/millrace/millrace/dataplane/monitor"
	"github.com/millrace/millrace/dataplane/transport"
	"github.com/millrace/millrace/dataplane/way"
)

// Listen takes CAT frames on addr and logs them in m. Close the server before m.
//
// The server has event loops of its own, because they block while the disk is
// behind. It has no idle timeout: a C client that loses its connection sends
// nothing for up to three minutes.
func Listen(e env.Env, addr netip.AddrPort, m *monitor.Monitor) (*transport.Server, error) {
	return transport.Listen(e, transport.Options{
		Name:          "cat",
		Addrs:         []netip.AddrPort{addr},
		MaxFrameBytes: monitor.MaxFrameBytes,
	}, ingest{m})
}

// ingest is the protocol and, as a connection has no state, every session too.
// Frames are decoded only once they are in the log.
type ingest struct{ monitor *monitor.Monitor }

var _ transport.Sink = ingest{}

func (in ingest) Open(transport.Conn) transport.Session { return in }

func (in ingest) Frame(payload []byte) error {
	if err := in.monitor.Append(payload); err != nil {
		return fmt.Errorf("%w: %w", transport.ReasonShutdown, err)
	}
	return nil
}

// Drained gives way to the broker, since a flooded loop never waits.
func (ingest) Drained() { way.Give() }

func (ingest) Closed(transport.Reason) {}

func (ingest) Recognizes(head []byte) bool { return formatOf(head) != unknownFormat }

func (in ingest) Lost(reason transport.Reason) {
	if reason == transport.ReasonOversized {
		in.monitor.Refuse(monitor.TooLarge)
	} else {
		in.monitor.Refuse(monitor.CutShort)
	}
}
