package forward

import (
	"bytes"
	"math"
	"strconv"
	"strings"
)

// A part is the section of an HTTP/1 message that a [framer] is reading.
type part uint8

const (
	startLine part = iota // also between two messages
	fields
	headEnd // the framer stops here until beginBody is called
	body    // of a known length
	chunkSize
	chunkData
	chunkEnd
	trailer
	opaque // everything until the connection ends: a body of no stated length, or another protocol
)

// A head is what the start line and the header fields say about a message's framing.
type head struct {
	status    int // of a response
	length    int64
	hasLength bool
	encoded   bool // it has a Transfer-Encoding
	chunked   bool
	upgrade   bool
	badLength bool // its Content-Length is no number, or contradicts another
}

// A framer finds where the HTTP/1 messages of one direction end (RFC 9112, section 6). It
// keeps none of their bytes, and may be copied to look ahead. The zero value is ready.
type framer struct {
	part part
	head head
	left int64 // of the body or the chunk

	// line holds the first bytes of the current line. The fields that matter for framing fit in it.
	line   [128]byte
	length int // of the line so far
}

// between reports whether no message has begun since the last one ended.
func (f *framer) between() bool { return f.part == startLine && f.length == 0 }

// inHead reports whether the next bytes belong to a start line or to header fields.
func (f *framer) inHead() bool { return f.part <= fields }

// unparsed returns how many of the next bytes are body data, which need no parsing.
func (f *framer) unparsed() int {
	switch f.part {
	case body, chunkData:
		return int(min(f.left, math.MaxInt32))
	case opaque:
		return math.MaxInt32
	default:
		return 0
	}
}

// skip passes over n of the unparsed bytes.
func (f *framer) skip(n int) {
	if f.part == opaque {
		return
	}
	if f.left -= int64(n); f.left == 0 && f.part == body {
		f.part = startLine
	} else if f.left == 0 {
		f.part = chunkEnd
	}
}

// scan reads p up to the end of a head or of a message, and returns how many bytes that was.
func (f *framer) scan(p []byte) (n int) {
	for n < len(p) && f.part != headEnd {
		inBody := !f.inHead()
		if size := min(f.unparsed(), len(p)-n); size > 0 {
			f.skip(size)
			n += size
		} else {
			n += f.scanLine(p[n:])
		}
		if inBody && f.part == startLine {
			break
		}
	}
	return n
}

func (f *framer) scanLine(p []byte) int {
	text, _, complete := bytes.Cut(p, []byte("\n"))
	f.length += copy(f.line[f.length:], text)
	if !complete {
		return len(p)
	}
	f.endLine(strings.TrimSuffix(string(f.line[:f.length]), "\r"))
	f.length = 0
	return len(text) + 1
}

func (f *framer) endLine(line string) {
	switch {
	case f.part == startLine && line != "": // empty lines before a message mean nothing
		f.part, f.head = fields, head{}
		if items := strings.Fields(line); len(items) > 1 && strings.HasPrefix(items[0], "HTTP/") {
			f.head.status, _ = strconv.Atoi(items[1])
		}
	case f.part == fields && line == "":
		f.part = headEnd
	case f.part == fields:
		f.head.addField(line)
	case f.part == chunkSize:
		f.beginChunk(line)
	case f.part == chunkEnd:
		f.part = chunkSize
	case f.part == trailer && line == "":
		f.part = startLine
	}
}

func (h *head) addField(line string) {
	name, value, _ := strings.Cut(strings.ToLower(line), ":")
	switch name {
	case "content-length":
		for item := range strings.SplitSeq(value, ",") {
			length, err := strconv.ParseUint(strings.TrimSpace(item), 10, 63)
			h.badLength = h.badLength || err != nil || h.hasLength && int64(length) != h.length
			h.length, h.hasLength = int64(length), true
		}
	case "transfer-encoding":
		last := value[strings.LastIndex(value, ",")+1:]
		h.encoded, h.chunked = true, strings.TrimSpace(last) == "chunked"
	case "upgrade":
		h.upgrade = true
	}
}

func (f *framer) beginChunk(line string) {
	digits, _, _ := strings.Cut(line, ";")
	switch size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 63); {
	case err != nil: // Pass the rest on unparsed, and let the receiver reject it.
		f.part = opaque
	case size == 0:
		f.part = trailer
	default:
		f.part, f.left = chunkData, int64(size)
	}
}

// framed reports whether the head says where its body ends.
func (h *head) framed() bool { return h.chunked || !h.encoded && h.hasLength && !h.badLength }

// beginBody continues after the end of a head. If the head gives no length and is not
// chunked, the framer goes on with the part otherwise.
func (f *framer) beginBody(otherwise part) {
	switch {
	case !f.head.framed():
		f.part = otherwise
	case f.head.chunked:
		f.part = chunkSize
	case f.head.length > 0:
		f.part, f.left = body, f.head.length
	default:
		f.part = startLine
	}
}
