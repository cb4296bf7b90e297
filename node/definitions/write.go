package definitions

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"strconv"

	"warren/node/apijson"
)

// Write writes the file as JSON, one queue, exchange or binding to a line. It encodes those by hand:
// there may be very many, and a backup job that polls must not slow messages down.
func (f *File) Write(w io.Writer) error {
	head, err := json.Marshal(f)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10) // It keeps its first error for Flush.
	_, _ = out.Write(bytes.TrimSuffix(head, []byte("}")))
	writeList(out, "queues", f.Queues, (*Queue).appendFields)
	writeList(out, "exchanges", f.Exchanges, (*Exchange).appendFields)
	writeList(out, "bindings", f.Bindings, (*Binding).appendFields)
	_, _ = out.WriteString("}\n")
	return out.Flush()
}

func writeList[T any](out *bufio.Writer, name string, entries iter.Seq2[int, *T], appendFields func(*T, []byte) []byte) {
	_, _ = out.WriteString(`,"` + name + `":[`)
	var line []byte
	for _, entry := range entries {
		if line != nil {
			line = append(line[:0], ',')
		}
		line = append(appendFields(entry, append(line, "\n{"...)), '}')
		if _, err := out.Write(line); err != nil {
			return
		}
	}
	_ = out.WriteByte(']')
}

func appendText(dst []byte, label, value string) []byte {
	return apijson.AppendString(append(dst, label...), value)
}

func appendPlace(dst []byte, vhost string, arguments apijson.Table) []byte {
	if vhost != "" {
		dst = appendText(dst, `,"vhost":`, vhost)
	}
	return arguments.AppendJSON(append(dst, `,"arguments":`...))
}

func (q *Queue) appendFields(dst []byte) []byte {
	dst = appendText(dst, `"name":`, q.Name)
	dst = appendText(dst, `,"type":`, q.Type)
	dst = strconv.AppendBool(append(dst, `,"durable":`...), bool(q.Durable))
	dst = strconv.AppendBool(append(dst, `,"auto_delete":`...), bool(q.AutoDelete))
	return appendPlace(dst, q.VHost, q.Arguments)
}

func (e *Exchange) appendFields(dst []byte) []byte {
	dst = appendText(dst, `"name":`, e.Name)
	dst = appendText(dst, `,"type":`, e.Type)
	dst = strconv.AppendBool(append(dst, `,"durable":`...), bool(e.Durable))
	dst = strconv.AppendBool(append(dst, `,"auto_delete":`...), bool(e.AutoDelete))
	dst = strconv.AppendBool(append(dst, `,"internal":`...), bool(e.Internal))
	return appendPlace(dst, e.VHost, e.Arguments)
}

func (b *Binding) appendFields(dst []byte) []byte {
	dst = appendText(dst, `"source":`, b.Source)
	dst = appendText(dst, `,"destination":`, b.Destination)
	dst = appendText(dst, `,"destination_type":`, b.DestinationType)
	dst = appendText(dst, `,"routing_key":`, b.RoutingKey)
	return appendPlace(dst, b.VHost, b.Arguments)
}
