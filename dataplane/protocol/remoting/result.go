package remoting

import "fmt"

// Result is the code of a reply.
type Result int32

// The results that the call layer itself gives.
const (
	Success      Result = 0
	SystemError  Result = 1
	SystemBusy   Result = 2
	NotSupported Result = 3
	GoAway       Result = 1500
)

// Error is a reply that is not a success. A processor or a hook returns one to
// choose the result and the text that the caller sees.
type Error struct {
	Result Result
	Remark string
}

// Errorf returns an *Error.
func Errorf(result Result, format string, args ...any) error {
	return &Error{Result: result, Remark: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (result %d)", e.Remark, e.Result) }
