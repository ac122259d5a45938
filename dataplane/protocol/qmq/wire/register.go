package wire

import "strconv"

// Role says why a client wants a route.
type Role int8

// The roles.
const (
	RoleProducer Role = iota + 1
	RoleConsumer
	RoleOther
	RoleDelayProducer
)

// Register asks for a subject's route:
//
//	count i16 | { key str | value str }...
type Register struct {
	// Group is empty for a producer.
	Consumer
	Role Role
	// Refresh is set if the client has asked before.
	Refresh bool
	AppCode string
}

// DecodeRegister ignores the keys that it does not know.
func DecodeRegister(body []byte) (Register, error) {
	r := reader{rest: body}
	reg := Register{Role: RoleOther}
	for range r.int16() {
		switch key, value := r.bytes(), r.text(); string(key) {
		case "subject":
			reg.Subject = value
		case "consumerGroup":
			reg.Group = value
		case "clientId", "consumerId":
			reg.ID = value
		case "appCode":
			reg.AppCode = value
		case "requestType":
			reg.Refresh = value == "2"
		case "clientTypeCode":
			if role, err := strconv.ParseInt(value, 10, 8); err == nil {
				reg.Role = Role(role)
			}
		}
	}
	return reg, r.err
}

// Append appends the request.
func (reg *Register) Append(dst []byte) []byte {
	requestType := "1"
	if reg.Refresh {
		requestType = "2"
	}
	texts := []string{
		"subject", reg.Subject, "consumerGroup", reg.Group, "clientId", reg.ID, "appCode", reg.AppCode,
		"requestType", requestType, "clientTypeCode", strconv.Itoa(int(reg.Role)),
	}
	dst = appendInt16(dst, len(texts)/2)
	for _, text := range texts {
		dst = appendText(dst, text)
	}
	return dst
}

// Access is what a broker group takes.
type Access int8

// The two that this broker uses.
const (
	ReadWrite Access = 1
	ReadOnly  Access = 2
)

// Broker is a broker group in a route.
type Broker struct {
	Name, Address string
	Access        Access
}

// Route answers a Register. Version 3 lacks the starred fields, and only it has the room:
//
//	stamp* i64 | subject str | group* str | offline* i8 | role i8 | count i16 | broker...
//	broker   name str | address str | room str | 0 i64 | access i8
type Route struct {
	// Clients ignore Offline if they have seen a higher Stamp.
	Stamp          int64
	Subject, Group string
	Offline        bool
	Role           Role
	Brokers        []Broker
}

// Append appends the route.
func (route *Route) Append(dst []byte, v Version) []byte {
	if v <= Version3 {
		dst = appendText(dst, route.Subject)
	} else {
		dst = appendBool(appendText(appendText(appendInt64(dst, route.Stamp), route.Subject), route.Group), route.Offline)
	}
	dst = appendInt16(append(dst, byte(route.Role)), len(route.Brokers))
	for _, b := range route.Brokers {
		if dst = appendText(appendText(dst, b.Name), b.Address); v <= Version3 {
			dst = appendText(dst, "")
		}
		dst = append(appendInt64(dst, 0), byte(b.Access))
	}
	return dst
}

// DecodeRoute reads a route.
func DecodeRoute(body []byte, v Version) (route Route, err error) {
	r := reader{rest: body}
	if v <= Version3 {
		route.Subject = r.text()
	} else {
		route = Route{Stamp: r.int64(), Subject: r.text(), Group: r.text(), Offline: r.bool()}
	}
	route.Role = Role(r.int8())
	for count := r.int16(); count > 0 && r.err == nil; count-- {
		b := Broker{Name: r.text(), Address: r.text()}
		if v <= Version3 {
			r.bytes()
		}
		_, b.Access = r.int64(), Access(r.int8())
		route.Brokers = append(route.Brokers, b)
	}
	return route, r.err
}
