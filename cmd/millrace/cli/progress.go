package cli

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// newProgress returns a bar on standard error, which shows only on a terminal. A total of -1 is unknown.
func newProgress(cmd *cobra.Command, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetVisibility(isTerminal(cmd.ErrOrStderr())),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(),
	)...)
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func byteProgress(cmd *cobra.Command, total int64) io.Writer {
	return tolerant{newProgress(cmd, total, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))}
}

// tolerant keeps a bar's complaints, such as one about a wrong total, out of the work that it shows.
type tolerant struct{ *progressbar.ProgressBar }

func (t tolerant) Write(p []byte) (int, error) {
	_ = t.Add(len(p))
	return len(p), nil
}
