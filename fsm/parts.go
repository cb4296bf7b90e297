package fsm

import "warren/fsm/command"

// parts is what has come of a large transaction or import. They stay in the log.
type parts []Ref

func (m *Machine) addPart(to *parts, payload Ref) {
	*to = append(*to, payload)
	m.liveBytes += int64(payload.Size)
	m.account.clients += runMemory
}

// dropParts takes the first n away.
func (m *Machine) dropParts(from *parts, n int) {
	for _, part := range (*from)[:n] {
		m.liveBytes -= int64(part.Size)
	}
	m.account.clients -= int64(n) * runMemory
	if *from = (*from)[n:]; len(*from) == 0 {
		*from = nil
	}
}

func (m *Machine) dropLastPart(from *parts) {
	last := (*from)[len(*from)-1:]
	m.dropParts(&last, 1)
	*from = (*from)[:len(*from)-1]
}

// upload is the definitions of a request that has not come itself yet.
type upload struct {
	request command.Handle
	parts
}

func (m *Machine) upload(e *epoch, request command.Handle, payload Ref) {
	u := e.uploads.Get(request)
	if u == nil {
		u = &upload{request: request}
		e.uploads.Put(request, u)
	}
	m.addPart(&u.parts, payload)
}

// takeUpload returns the parts that have come for a request.
func (e *epoch) takeUpload(request command.Handle) parts {
	u := e.uploads.Get(request)
	if u == nil {
		return nil
	}
	e.uploads.Delete(request)
	return u.parts
}
