// Package load is the producer and the subscriber of the benchmarks and the
// fault runs. They share processors with the dispatcher that they measure, so
// they allocate nothing for an event and parse no more than its id.
package load

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"backstop.dev/shared/socket"
)

// An event's id is idPrefix, then its ID's Tag and N in digits of fixed width,
// so that a request is written once and patched for each event.
const (
	idPrefix   = "evt-"
	digitCount = 8
	// MaxEvents bounds N and Tag.
	MaxEvents = 100_000_000
	keyPrefix = "key-"
	// EventType is the type of every event that a Poster posts.
	EventType = "dev.backstop.load"
)

// ID identifies an event. Tag identifies its run, and N is its number in the run.
type ID struct{ Tag, N int }

func putDigits(buffer []byte, n int) {
	for i := digitCount - 1; i >= 0; i-- {
		buffer[i], n = byte('0'+n%10), n/10
	}
}

// ParseID reads the id of an event that a Poster posted.
func ParseID(text []byte) (ID, bool) { return parseID(bytes.TrimPrefix(text, []byte(idPrefix))) }

// parseID reads what follows idPrefix.
func parseID(text []byte) (ID, bool) {
	if len(text) < 2*digitCount {
		return ID{}, false
	}
	tag, err1 := fasthttp.ParseUint(text[:digitCount])
	n, err2 := fasthttp.ParseUint(text[digitCount : 2*digitCount])
	return ID{tag, n}, err1 == nil && err2 == nil
}

// Shape describes the requests of a producer.
type Shape struct {
	// Bytes is the size of an event's data.
	Bytes      int
	Structured bool
	// Batch, above 1, is the number of events in a request.
	Batch int
	// Keys, unless zero, gives event N the partitionkey N modulo Keys.
	Keys int
}

// PerRequest returns the number of events in a request.
func (s Shape) PerRequest() int { return max(s.Batch, 1) }

func (s Shape) buildRequest(target *url.URL, host string) []byte {
	data := `{"filler":"` + strings.Repeat("x", max(s.Bytes-13, 0)) + `"}`
	attributes := [][2]string{{"specversion", "1.0"}, {"id", idPrefix + strings.Repeat("0", 2*digitCount)}, {"source", "/load"}, {"type", EventType}}
	if s.Keys > 0 {
		attributes = append(attributes, [2]string{"partitionkey", keyPrefix + strings.Repeat("0", digitCount)})
	}
	var headers, object string
	for _, a := range attributes {
		headers += "Ce-" + strings.ToUpper(a[0][:1]) + a[0][1:] + ": " + a[1] + "\r\n"
		object += `"` + a[0] + `":"` + a[1] + `",`
	}
	object = "{" + object + `"datacontenttype":"application/json","data":` + data + "}"
	contentType, body := "application/json", data
	if s.Batch > 1 {
		headers, contentType, body = "", "application/cloudevents-batch+json", "["+strings.Repeat(object+",", s.Batch-1)+object+"]"
	} else if s.Structured {
		headers, contentType, body = "", "application/cloudevents+json", object
	}
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\n%sContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s",
		target.RequestURI(), host, headers, contentType, len(body), body)
}

// Target is where events are posted.
type Target struct {
	URL string
	// Host, unless empty, replaces the URL's in the Host header.
	Host string
	// TLS is for an https URL. Nil trusts the system's authorities.
	TLS *tls.Config
}

// Poster posts events over one connection, which it opens as needed.
type Poster struct {
	// Timeout limits a request, with up to one second added.
	Timeout time.Duration

	shape         Shape
	dial          func() (net.Conn, error)
	request       []byte
	ids, keys     [][]byte // the subslices of request that Post overwrites
	conn          net.Conn
	deadlineSetAt time.Time
	reader        *bufio.Reader
	response      fasthttp.Response
}

// NewPoster does no I/O.
func NewPoster(destination Target, shape Shape) (*Poster, error) {
	target, err := url.Parse(destination.URL)
	if err != nil || target.Host == "" {
		return nil, errors.Join(fmt.Errorf("%q is not an absolute URL", destination.URL), err)
	}
	if destination.Host == "" {
		destination.Host = target.Host
	}
	p := &Poster{Timeout: time.Minute, shape: shape, request: shape.buildRequest(target, destination.Host), reader: bufio.NewReader(nil)}
	p.ids, p.keys = findPatchTargets(p.request, idPrefix), findPatchTargets(p.request, keyPrefix)
	useTLS := target.Scheme == "https"
	p.dial = func() (net.Conn, error) {
		dialer, address := &net.Dialer{Timeout: p.Timeout}, fasthttp.AddMissingPort(target.Host, useTLS)
		if useTLS {
			return tls.DialWithDialer(dialer, "tcp", address, destination.TLS)
		}
		return dialer.Dial("tcp", address)
	}
	return p, nil
}

func findPatchTargets(request []byte, prefix string) (targets [][]byte) {
	marker := []byte(prefix + strings.Repeat("0", digitCount))
	for {
		i := bytes.Index(request, marker)
		if i < 0 {
			return targets
		}
		request = request[i+len(prefix):]
		targets = append(targets, request)
	}
}

// Post sends one request, whose events are numbered from first on, and returns
// the response status.
func (p *Poster) Post(first ID) (status int, err error) {
	for i, target := range p.ids {
		putDigits(target, first.Tag)
		putDigits(target[digitCount:], first.N+i)
	}
	for i, target := range p.keys {
		putDigits(target, (first.N+i)%p.shape.Keys)
	}
	if err = p.roundTrip(); err != nil || p.response.ConnectionClose() {
		p.Close()
	}
	return p.response.StatusCode(), err
}

func (p *Poster) roundTrip() error {
	if p.conn == nil {
		conn, err := p.dial()
		if err != nil {
			return err
		}
		p.conn, p.deadlineSetAt = socket.New(conn), time.Time{}
		p.reader.Reset(p.conn)
	}
	if time.Since(p.deadlineSetAt) > time.Second { // a deadline for each request would reset a timer each time
		p.deadlineSetAt = time.Now()
		if err := p.conn.SetDeadline(p.deadlineSetAt.Add(p.Timeout + time.Second)); err != nil {
			return err
		}
	}
	if err := p.send(); err != nil {
		return err
	}
	return p.response.Read(p.reader)
}

func (p *Poster) send() error {
	if plain, ok := p.conn.(*socket.Conn); ok {
		return plain.Ask(p.request, nil)
	}
	_, err := p.conn.Write(p.request)
	return err
}

// GetRejection returns the last response's body, and its Retry-After or else a second.
func (p *Poster) GetRejection() (body string, retryAfter time.Duration) {
	seconds, _ := strconv.Atoi(string(p.response.Header.Peek("Retry-After"))) // zero if absent
	return string(p.response.Body()), time.Duration(max(seconds, 1)) * time.Second
}

// Close closes the connection.
func (p *Poster) Close() {
	if p.conn != nil {
		_ = p.conn.Close() // nothing is buffered
		p.conn = nil
	}
}
