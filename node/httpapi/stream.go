package httpapi

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"unicode/utf8"
)

// stream is an answer that is written as it is made, so that its size does not matter.
type stream struct {
	*bufio.Writer // It keeps its first error.
	encoded       bytes.Buffer
	encoder       *json.Encoder
}

// stream answers with the JSON that write writes.
func (r *request) stream(write func(*stream) error) (any, error) {
	r.writer.Header().Set("Content-Type", "application/json")
	s := &stream{Writer: bufio.NewWriterSize(r.writer, 16<<10)}
	s.encoder = json.NewEncoder(&s.encoded)
	s.encoder.SetEscapeHTML(false)
	if write(s) != nil || s.text("\n") != nil || s.Flush() != nil {
		panic(http.ErrAbortHandler) // The only way left to tell the client that it is cut short.
	}
	return reply{}, nil
}

// text writes JSON as it is, and returns the error of any write so far.
func (s *stream) text(json string) error {
	_, err := s.WriteString(json)
	return err
}

// value writes a value, less so many bytes at its start and its end.
func (s *stream) value(v any, cutStart, cutEnd int) error {
	s.encoded.Reset()
	if err := s.encoder.Encode(v); err != nil {
		return err
	}
	_, err := s.Write(s.encoded.Bytes()[cutStart : s.encoded.Len()-len("\n")-cutEnd])
	return err
}

// openObject writes the fields of an object, and the name of one more, whose value must follow.
func (s *stream) openObject(fields any, name string) error {
	if err := s.value(fields, 0, len("}")); err != nil {
		return err
	}
	return s.text(`,"` + name + `":`)
}

// array writes an array of what write writes for each of the items, and returns how many there were.
func array[K, T any](s *stream, items func(func(K, T) bool), write func(K, T) error) (count int, err error) {
	_ = s.WriteByte('[')
	for key, item := range items {
		if count++; count > 1 {
			_ = s.WriteByte(',')
		}
		if err := write(key, item); err != nil {
			return count, err
		}
	}
	return count, s.text("]")
}

// quoted writes a string that is read from source, which has UTF-8 unless it is to go as base64.
func (s *stream) quoted(source io.Reader, asText bool, buffer []byte) (err error) {
	_ = s.WriteByte('"')
	if asText {
		err = eachText(source, buffer, func(piece []byte) error { return s.value(string(piece), len(`"`), len(`"`)) })
	} else {
		encoder := base64.NewEncoder(base64.StdEncoding, s)
		if _, err = io.CopyBuffer(encoder, source, buffer); err == nil {
			err = encoder.Close()
		}
	}
	if err != nil {
		return err
	}
	return s.text(`"`)
}

// eachText reads source in pieces that split no character.
func eachText(source io.Reader, buffer []byte, visit func([]byte) error) error {
	for kept := 0; ; {
		n, err := io.ReadFull(source, buffer[kept:])
		if err == io.EOF || err == io.ErrUnexpectedEOF {
			return visit(buffer[:kept+n])
		} else if err != nil {
			return err
		}
		end := len(buffer) - 1
		for end > len(buffer)-utf8.UTFMax && !utf8.RuneStart(buffer[end]) {
			end--
		}
		if err := visit(buffer[:end]); err != nil {
			return err
		}
		kept = copy(buffer, buffer[end:])
	}
}
