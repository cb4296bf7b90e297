package ui

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"warren/amqpwire"
	"warren/fsm/refusal"
	"warren/node/manage"
)

// A page shows the start of each body, and offers the whole as a download.
const (
	messagesPerPage = 20
	maxTextShown    = 32 << 10
	maxHexShown     = 2 << 10
	maxJSONDepth    = 32        // Indenting takes space by the square of the depth.
	shownCost       = 256 << 10 // The start of a body, escaped and in the page.
)

var bodyFormats = []string{"Auto", "Text", "JSON", "Hex"}

type messagesView struct {
	manage.Queue
	List    []messageView
	Formats []link
	Format  string
	Pager   pager
	HasDead bool
}

type messageView struct {
	manage.Message
	Position        int
	Fields, Headers []entry
	Deaths          []death
	Shown           shownBody
	DownloadURL     string
}

// deathHeader matches the headers that the table of deaths stands in for.
var deathHeader = regexp.MustCompile(`^x-(death|(first|last)-death-(queue|reason|exchange))$`)

// death is an entry of the x-death header.
type death struct{ Queue, Reason, Count, Exchange, RoutingKeys, Time string }

func messagesPage(r *request) (*page, error) {
	q, err := r.queue()
	if err != nil {
		return nil, err
	}
	if r.isRefresh() { // Only the heading is kept current, so no body need be read.
		return r.queueHeading(q).with("messages", messagesView{Queue: q}), nil
	}
	number := min(r.pageNumber(), int(q.Ready-1)/messagesPerPage+1)
	offset := (number - 1) * messagesPerPage
	r.actor.Reserve(min(q.Ready, messagesPerPage) * shownCost)
	messages, err := r.actor.Peek(q.VHost, q.Name, offset, messagesPerPage)
	if err != nil {
		return nil, err
	}
	v := messagesView{Queue: q, Format: r.query.Get("format"), Pager: pagerOf(*r.URL, number, messagesPerPage, int(q.Ready), "ready message")}
	if !slices.Contains(bodyFormats, v.Format) {
		v.Format = bodyFormats[0]
	}
	for _, format := range bodyFormats {
		v.Formats = append(v.Formats, link{Label: format, URL: changed(*r.URL, url.Values{"format": {format}})})
	}
	for m, err := range messages {
		if err != nil {
			return nil, err
		}
		start, digest, err := scan(m)
		if err != nil {
			return nil, err
		}
		shown := describeMessage(m, start, v.Format)
		shown.Position = offset + len(v.List) + 1
		shown.DownloadURL = address("/queue/body", "vhost", q.VHost, "name", q.Name, "offset", strconv.Itoa(shown.Position-1), "digest", digest)
		v.List, v.HasDead = append(v.List, shown), v.HasDead || len(shown.Deaths) > 0
	}
	return r.queueHeading(q).with("messages", v), nil
}

func describeMessage(m manage.Message, start []byte, format string) messageView {
	properties := maps.Clone(m.Properties)
	headers, _ := properties["headers"].(amqpwire.Table)
	delete(properties, "headers")
	if mode, _ := amqpwire.Int(properties["delivery_mode"]); mode == amqpwire.Persistent {
		properties["delivery_mode"] = "2 (persistent)"
	}
	deaths := deathsOf(headers["x-death"])
	if len(deaths) > 0 {
		headers = maps.Clone(headers)
		maps.DeleteFunc(headers, func(name string, _ any) bool { return deathHeader.MatchString(name) })
	}
	return messageView{Message: m, Fields: entries(properties), Headers: entries(headers), Deaths: deaths, Shown: showBody(start, format)}
}

// deathsOf returns nothing for a header that a client has malformed, which is then shown as it is.
func deathsOf(header any) (deaths []death) {
	records, _ := header.([]any)
	for _, record := range records {
		table, _ := record.(amqpwire.Table)
		queue, ok := table["queue"].(string)
		if !ok {
			return nil
		}
		exchange, _ := table["exchange"].(string)
		deaths = append(deaths, death{
			Queue: queue, Exchange: exchange, Reason: readable(table["reason"]), Count: readable(table["count"]),
			RoutingKeys: readable(table["routing-keys"]), Time: readable(table["time"]),
		})
	}
	return deaths
}

type shownBody struct {
	Format, Text string
	Note         string
}

func showBody(body []byte, format string) shownBody {
	switch {
	case (format == "Auto" || format == "JSON") && isIndentable(body):
		var indented bytes.Buffer
		_ = json.Indent(&indented, body, "", "  ") // It is valid.
		return shownBody{Format: "JSON", Text: indented.String()}
	case format == "JSON":
		shown := showBody(body, "Auto")
		shown.Note = "This is not JSON, or is too large to format. " + shown.Note
		return shown
	case format == "Hex", format == "Auto" && !isText(body):
		return showStart(body, "Hex", maxHexShown, hex.Dump)
	}
	return showStart(body, "Text", maxTextShown, func(start []byte) string { return string(bytes.ToValidUTF8(start, []byte("\uFFFD"))) })
}

func showStart(body []byte, format string, limit int, render func([]byte) string) shownBody {
	return shownBody{format, render(body[:min(len(body), limit)]), when(len(body) > limit, "Only the first "+size(limit)+" are shown.")}
}

func isText(body []byte) bool {
	return utf8.Valid(body) && !bytes.ContainsFunc(body[:min(len(body), maxTextShown)], func(r rune) bool {
		return unicode.IsControl(r) && !unicode.IsSpace(r)
	})
}

func isIndentable(body []byte) bool {
	if len(body) > maxTextShown || !json.Valid(body) || !utf8.Valid(body) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	for depth := 0; depth <= maxJSONDepth; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return true
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
	return false
}

// scan returns a little more of a body than is shown, ending with a whole character, and a digest
// by which a download can tell that another message has moved into the place that it names.
func scan(m manage.Message) (start []byte, digest string, err error) {
	hash := sha256.New()
	body := io.TeeReader(m.Open(), hash)
	if start, err = io.ReadAll(io.LimitReader(body, maxTextShown+utf8.UTFMax+1)); err != nil {
		return nil, "", err
	}
	if len(start) < m.Size() {
		end := len(start) - 1
		for end > maxTextShown+1 && !utf8.RuneStart(start[end]) {
			end--
		}
		start = start[:end]
	}
	_, err = io.Copy(io.Discard, body)
	return start, fmt.Sprintf("%.8x", hash.Sum(nil)), err
}

func downloadBody(r *request) error {
	vhost, queue := r.subject()
	offset, _ := strconv.Atoi(r.query.Get("offset"))
	messages, err := r.actor.Peek(vhost, queue, offset, 1)
	if err != nil {
		return err
	}
	for m, err := range messages {
		if err != nil {
			return err
		}
		if _, digest, err := scan(m); err == nil && digest == r.query.Get("digest") {
			r.download("message.bin", func(w io.Writer) error {
				_, err := io.Copy(w, m.Open())
				return err
			})
			return nil
		}
	}
	return refusal.Missing("that message has moved or been consumed since the page was loaded")
}
