package web

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/web/api"
)

func TestOnlyLargeReportsAreRefusedWhileOthersAreSent(t *testing.T) {
	var s Server
	send := func(rows int) int {
		w := httptest.NewRecorder()
		s.sendReport(w, api.Report{Rows: make([]api.Row, rows)})
		return w.Code
	}
	require.Equal(t, http.StatusOK, send(2000))
	require.Zero(t, s.sendingBytes.Swap(maxSendingBytes))
	require.Equal(t, []int{http.StatusOK, http.StatusServiceUnavailable}, []int{send(10), send(2000)})
}

func TestALargeAnswerKeepsItsTurnUntilItsRequestEnds(t *testing.T) {
	one := make(turns, 1)
	of := func(bytes int) func() (int, error) { return func() (int, error) { return bytes, nil } }
	request, end := context.WithCancel(t.Context())
	require.NoError(t, one.take(request, of(1)))
	require.NoError(t, one.take(request, of(largeAnswerBytes)))

	impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.ErrorIs(t, one.take(impatient, of(1)), context.DeadlineExceeded)
	end()
	require.NoError(t, one.take(t.Context(), of(1)))
}
