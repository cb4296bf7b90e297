package death

import "warren/fsm/footprint"

const (
	historyMemory = 128
	recordBytes   = 96
)

// Memory is the cost of a history that shares nothing, as after a restore.
func (h *History) Memory() int64 {
	if h == nil {
		return 0
	}
	return h.memory
}

func (h *History) measured() *History {
	h.memory = historyMemory + footprint.Appended(len(h.records), recordBytes) + h.came.memory() + h.route.memory()
	for i := range h.records {
		r := &h.records[i]
		h.memory += footprint.Strings(r.queue, string(r.reason)) + r.route.memory()
	}
	return h
}

func (r *Route) memory() int64 { return footprint.Strings(r.Exchange, r.Key) }

// HeaderBytes is the most that AddHeaders adds to the properties of a message, given the stored
// size of its exchange and keys. Each record may repeat those.
func (h *History) HeaderBytes(addressBytes int64) int64 {
	if h == nil {
		return 0
	}
	const (
		summaries = 1536 // Of the first and the last death, and the original expiration.
		perByte   = 6    // An empty key is one byte in the store, and five in a header.
	)
	return summaries + h.memory + int64(len(h.records))*addressBytes*perByte
}
