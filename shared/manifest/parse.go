package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDepth bounds the nesting of a document, and so the stack.
const maxDepth = 200

// syntaxError is an error that has a line but no field path.
type syntaxError struct {
	line    int
	message string
}

var tooDeepMessage = "nested more than " + strconv.Itoa(maxDepth) + " deep"

// parse returns a file's documents, up to the first that is malformed.
func parse(file File) ([]*yaml.Node, *syntaxError) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file.Data)
	if err != nil {
		return nil, &syntaxError{message: err.Error()}
	}
	line := 0
	for content := range bytes.Lines(text) {
		line++
		if !utf8.Valid(content) {
			return nil, &syntaxError{line, "not UTF-8: save the file in that encoding"}
		}
	}
	// Some JSON is not valid YAML: one object after another, or an escaped emoji.
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		documents, jsonErr := parseJSON(text)
		if jsonErr == nil || strings.EqualFold(filepath.Ext(file.Name), ".json") {
			return documents, jsonErr
		}
	}
	return parseYAML(text)
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func parseYAML(text []byte) (documents []*yaml.Node, _ *syntaxError) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			match := yamlError.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(match[1])
			// The parser leaves out the first line, and has none for these two errors.
			if line == 0 && !strings.Contains(match[2], "anchor") && !strings.Contains(match[2], "control characters") {
				line = 1
			}
			return documents, &syntaxError{line, "not YAML: " + match[2]}
		}
		documents = append(documents, document.Content...)
	}
}

// jsonParser builds the nodes that YAML would, to keep line numbers for diagnostics.
type jsonParser struct {
	*json.Decoder
	text                []byte
	countedOffset, line int
}

func parseJSON(text []byte) (documents []*yaml.Node, _ *syntaxError) {
	p := &jsonParser{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.UseNumber()
	for len(bytes.TrimSpace(text[p.InputOffset():])) > 0 {
		document, err := p.parseNode(0)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return documents, &syntaxError{p.currentLine(), "not JSON: " + err.Error()}
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func (p *jsonParser) currentLine() int {
	offset := int(p.InputOffset())
	p.line += bytes.Count(p.text[p.countedOffset:offset], []byte("\n"))
	p.countedOffset = offset
	return p.line
}

func (p *jsonParser) parseNode(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errors.New(tooDeepMessage)
	}
	token, err := p.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.currentLine()}
	switch token := token.(type) {
	case string:
		node.Style, node.Value = yaml.DoubleQuotedStyle, token
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.More() {
			child, err := p.parseNode(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.Token()
	}
	return node, err
}
