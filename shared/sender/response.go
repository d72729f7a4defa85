package sender

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"backstop.dev/shared/event"
)

// MaxExcerpt is how much of a failure's body is kept. In base64 it fills the
// 1,024 characters of knativeerrordata.
const MaxExcerpt = 768

const (
	// A body that is not a reply is read up to these limits, only so that the
	// connection can be reused. The status has already decided the attempt.
	maxDrainBytes       = 64 << 10
	successDrainTimeout = 50 * time.Millisecond
	failureDrainTimeout = 500 * time.Millisecond
	maxInterimResponses = 8
)

// Response is the result of a request.
type Response struct {
	// Status is 0, and Err is set, if there was no complete response.
	Status int
	Err    error
	// Excerpt is the start of the body of a response other than 2xx.
	Excerpt    []byte
	RetryAfter string
	// Replies are the events of a 200, if Request.ReadReply was set. BadReply is the
	// error for a 200 that has CloudEvents headers but no valid event.
	Replies  []*event.Event
	BadReply error
	// End is when the attempt ended.
	End time.Time

	// closedWithoutResponse is set if the server closed the connection before sending a byte.
	closedWithoutResponse bool
}

func (t *Target) readResponse(c *conn, s *requestBuffers, r *Request, deadline time.Time) (response Response, reusable bool) {
	if _, err := c.reader.Peek(1); err != nil {
		peerClosed := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
		if peerClosed {
			err = errors.New("the connection was closed without a response")
		}
		response = newErrorResponse(r, err)
		response.closedWithoutResponse = peerClosed
		return response, false
	}
	h := &s.header
	if err := c.readHeader(h); err != nil {
		return newErrorResponse(r, err), false
	}
	response.Status = h.StatusCode()
	success := response.Status/100 == 2
	if !success {
		response.RetryAfter = getHeaderValue(h, "Retry-After")
	}
	body, complete := c.newBodyReader(h), true
	switch {
	case response.Status == http.StatusOK && r.ReadReply && t.hasReplyHeaders(s, r):
		if err := t.readReply(s, body, &response); err != nil {
			return newErrorResponse(r, fmt.Errorf("reading the reply: %w", err)), false
		}
		complete = response.BadReply == nil
	case body == nil:
	case success:
		_, complete = c.drainBody(body, 0, successDrainTimeout, deadline)
	default:
		response.Excerpt, complete = c.drainBody(body, MaxExcerpt, failureDrainTimeout, deadline)
		maskSecrets(response.Excerpt, s.secret)
		maskSecrets(response.Excerpt, t.secrets...)
	}
	response.End = time.Now()
	return response, complete && response.Status >= 200 && !h.ConnectionClose() && c.reader.Buffered() == 0
}

func getHeaderValue(h *fasthttp.ResponseHeader, headerName string) string {
	for name, value := range h.All() {
		if bytes.EqualFold(name, []byte(headerName)) {
			return string(value)
		}
	}
	return ""
}

// readHeader skips interim responses such as 100 and 103.
func (c *conn) readHeader(h *fasthttp.ResponseHeader) error {
	for range maxInterimResponses {
		err := h.Read(c.reader)
		if _, bufferTooSmall := errors.AsType[*fasthttp.ErrSmallBuffer](err); bufferTooSmall {
			if c.reader.Size() >= event.MaxHeadBytes {
				return fmt.Errorf("the response has more than %d bytes of headers", event.MaxHeadBytes)
			}
			// Few responses need a large buffer, so a connection starts without one.
			received, _ := c.reader.Peek(c.reader.Buffered())
			c.reader = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(received), c.Conn), event.MaxHeadBytes)
			continue
		}
		if err != nil {
			return fmt.Errorf("the response is not HTTP: %.200w", err)
		}
		if status := h.StatusCode(); status >= 200 || status < 100 || status == http.StatusSwitchingProtocols {
			break
		}
	}
	return nil
}

// newBodyReader returns a reader of the response's body, or nil if it has none.
func (c *conn) newBodyReader(h *fasthttp.ResponseHeader) io.Reader {
	switch status, length := h.StatusCode(), h.ContentLength(); {
	case length == 0 || status < 200 || status == http.StatusNoContent || status == http.StatusNotModified:
		return nil
	case length > 0:
		return &sizedBodyReader{c.reader, length}
	case length == -1:
		return &chunkedBodyReader{httputil.NewChunkedReader(c.reader), c.reader}
	}
	return c.reader // it ends with the connection
}

// sizedBodyReader is an io.LimitedReader for which a premature EOF is an error.
type sizedBodyReader struct {
	reader    *bufio.Reader
	remaining int
}

func (s *sizedBodyReader) Read(p []byte) (int, error) {
	if s.remaining == 0 {
		return 0, io.EOF
	}
	n, err := s.reader.Read(p[:min(len(p), s.remaining)])
	if s.remaining -= n; errors.Is(err, io.EOF) && s.remaining > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// chunkedBodyReader also reads the trailer, which the standard reader leaves.
type chunkedBodyReader struct {
	chunks io.Reader
	reader *bufio.Reader
}

func (c *chunkedBodyReader) Read(p []byte) (int, error) {
	n, err := c.chunks.Read(p)
	for read := 0; errors.Is(err, io.EOF) && c.reader != nil; {
		line, lineErr := c.reader.ReadSlice('\n')
		if read += len(line); lineErr != nil || read > maxDrainBytes {
			return n, io.ErrUnexpectedEOF
		}
		if len(line) <= len("\r\n") {
			c.reader = nil
		}
	}
	return n, err
}

// drainBody returns the first keep bytes of body, and whether it reached the end.
func (c *conn) drainBody(body io.Reader, keep int64, timeout time.Duration, deadline time.Time) ([]byte, bool) {
	if s, ok := body.(*sizedBodyReader); ok && s.remaining <= c.reader.Buffered() {
		all, _ := c.reader.Peek(s.remaining)
		excerpt := bytes.Clone(all[:min(len(all), int(keep))])
		_, err := c.reader.Discard(s.remaining)
		return excerpt, err == nil
	}
	if drainDeadline := time.Now().Add(timeout); drainDeadline.Before(deadline) && c.SetReadDeadline(drainDeadline) != nil {
		return nil, false
	}
	excerpt, err := io.ReadAll(io.LimitReader(body, keep))
	if err == nil {
		_, err = io.CopyN(io.Discard, body, maxDrainBytes)
	}
	return bytes.Clone(excerpt), errors.Is(err, io.EOF)
}

// hasReplyHeaders gives the response's headers to the builder. A reply with no trace
// context of its own continues that of its cause.
func (t *Target) hasReplyHeaders(s *requestBuffers, r *Request) bool {
	b := &s.builder
	b.MaxHead = t.options.Limits.HeaderBytes
	b.Reset()
	for name, value := range s.header.All() {
		b.Header(name, value)
	}
	if !b.ClaimsEvent() {
		return false
	}
	if !r.Batch && getHeaderValue(&s.header, "traceparent") == "" {
		for name, value := range r.Events[0].Headers() {
			if name == "traceparent" && r.TraceParent != "" {
				value = r.TraceParent
			}
			if strings.HasPrefix(name, "trace") {
				b.Header([]byte(name), []byte(value))
			}
		}
	}
	return true
}

// readReply returns an error only if the body is truncated.
func (t *Target) readReply(s *requestBuffers, body io.Reader, response *Response) error {
	limit := t.options.Limits.BodyLimit(s.header.ContentType())
	buffer := bytes.NewBuffer(s.body[:0])
	if body != nil && s.header.ContentLength() <= limit {
		if _, err := buffer.ReadFrom(io.LimitReader(body, int64(limit)+1)); err != nil {
			return err
		}
	}
	s.body = buffer.Bytes()
	switch encoding := s.header.ContentEncoding(); {
	case max(s.header.ContentLength(), len(s.body)) > limit:
		response.BadReply = fmt.Errorf("it is larger than %d bytes", limit)
	case len(encoding) > 0 && !bytes.EqualFold(encoding, []byte("identity")):
		response.BadReply = fmt.Errorf("it has Content-Encoding %.40q", encoding)
	default:
		response.Replies, response.BadReply = s.builder.Message(nil, s.body, t.options.Limits)
	}
	return nil
}
