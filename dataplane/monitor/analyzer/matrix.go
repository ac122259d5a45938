package analyzer

// Matrix shows what a request costs. The name is the request's, and the peer its type.
// Type "Request" counts and times the requests. Types "Call", "SQL" and "Cache" have,
// for each request that was sent whole, how many such calls it made as the value, and
// their total time as the duration.
var Matrix = &Analyzer{
	Name:    "matrix",
	Wants:   URL | Service,
	Keeps:   Durations | Values | Samples,
	Analyze: findRequests,
}

var (
	requestType = []byte("Request")
	costs       = []struct {
		class Class
		typ   []byte
	}{{Call, callType}, {SQL, sqlType}, {Cache, cacheType}}
)

func findRequests(in *Input) {
	if string(in.nodes[0].Type) != "System" {
		countRequest(in, 0)
		return
	}
	// Clients gather batches and small trees under a root of their own.
	for i := int32(1); i < in.nodes[0].end; i = in.nodes[i].end {
		countRequest(in, i)
	}
}

func countRequest(in *Input, i int32) {
	request := &in.nodes[i]
	if request.Class&(URL|Service) == 0 {
		return
	}
	e := in.Entry(request, requestType, request.Name)
	e.Peer, e.Value = request.Type, float64(e.Count)
	in.Count(e)
	if e.Batch {
		return
	}
	// An early part of a truncated request adds its costs, and no request.
	for _, cost := range costs {
		e.Type, e.Value, e.Micros = cost.typ, 0, 0
		for j := i + 1; j < request.end; j++ {
			if n := &in.nodes[j]; n.Class&cost.class != 0 {
				e.Value += float64(n.Calls.Count)
				e.Micros = addCapped(e.Micros, n.Calls.Micros)
			}
		}
		in.Count(e)
	}
}
